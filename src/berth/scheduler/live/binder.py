"""Binds a pod to the node that was chosen for it: first its volumes, then its devices, then the pod itself."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from berth.cluster.devices.failure import NO_DEVICES
from berth.cluster.devices.search import GAVE_UP
from berth.cluster.index.grouped import Grouped
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim
from berth.runtime.client.api import MERGE, ApiError, backoff
from berth.runtime.client.paths import object_path
from berth.runtime.controller import ControllerContext
from berth.scheduler.affected import affected_refs
from berth.scheduler.claim_plan import PlannedClaim, has_binding_conditions
from berth.scheduler.live.backpressure import Backpressure
from berth.scheduler.live.device_binder import Claims, DeviceBinder, names_extended_claim
from berth.scheduler.live.not_bound import NotBoundError
from berth.scheduler.live.pod_status import read_unless_deleted
from berth.scheduling.engine import evaluate
from berth.scheduling.framework import Filters

_AT_ONCE = 32
_PROVISIONING_SECONDS = 600
_BIND_ATTEMPTS = 4
_PODS_IN_A_BURST = 32
_SECONDS_OF_A_BURST = 4  # for that many writes; provisioning may allow only some tens of bindings a second
_ABOUT_FREE_DEVICES = (NO_DEVICES.code, GAVE_UP.code)

Writes = Sequence[KubeObject]


class Binder:
    def __init__(self, context: ControllerContext, devices: DeviceBinder) -> None:
        self._context = context
        self._devices = devices
        self._client = context.client
        self._cluster = context.cache.cluster
        self._assumptions = context.cache.assumptions
        self._in_flight = asyncio.Semaphore(_AT_ONCE)
        self.backpressure = Backpressure(context.events.way_is_clear)
        self._watchers: Grouped[str, int, asyncio.Event] = Grouped()  # by the ref of a claim, pod or node
        self._written_at: deque[float] = deque(maxlen=_PODS_IN_A_BURST)  # the latest bindings and writes for volumes

    def is_in_burst(self) -> bool:
        """Whether many pods have a node and are not yet seen bound, and as many writes have succeeded lately.

        Pods that only wait, such as for volumes that never come, make no burst.
        """
        are_many = min(len(self._assumptions), len(self._written_at)) >= _PODS_IN_A_BURST
        return are_many and time.monotonic() - self._written_at[0] < _SECONDS_OF_A_BURST

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """Call with every change to the cluster but the scheduler's own placements, which already count each other."""
        for ref in affected_refs(old, new) if self._watchers else ():
            for changed in self._watchers.get(ref, {}).values():
                changed.set()

    def prepare(
        self, pod: Pod, node: str, writes: Writes, planned: Sequence[PlannedClaim] = ()
    ) -> Callable[[], Awaitable[bool]]:
        """Returns the function that binds the pod. Call this as the node is chosen, so that no later change is missed.

        The function returns False if the pod was deleted or bound by someone else meanwhile, and raises NotBoundError.
        """
        changed, refs = asyncio.Event(), [f"Node/{node}"]
        if pod.volumes:
            refs += [pod.ref, *(f"PersistentVolumeClaim/{key}" for key in pod.claim_keys)]
        self._watch(refs, changed)
        claims = self._devices.hold(planned)

        async def bind() -> bool:
            try:
                if pod.volumes:
                    await self._bind_claims(pod, node, writes, changed)
                bound = await self._bind(pod, node, claims, changed)
            except NotBoundError as error:
                if claims and not error.unanswered:
                    async with self._in_flight:
                        await self._devices.give_back(pod, claims)
                self._devices.end(claims)
                raise
            finally:
                self._unwatch(refs, changed)
            self._devices.end(claims)  # not on cancellation, which ends every hold
            return bound

        return bind

    def _watch(self, refs: Sequence[str], changed: asyncio.Event) -> None:
        for ref in refs:
            self._watchers.put(ref, id(changed), changed)

    def _unwatch(self, refs: Sequence[str], changed: asyncio.Event) -> None:
        for ref in refs:
            self._watchers.drop(ref, id(changed))

    @asynccontextmanager
    async def _turn(self, pod: Pod, node: str) -> AsyncIterator[bool]:
        """Waits until the pod's requests may be sent. Gives False if it was deleted or bound meanwhile."""
        self.backpressure.count_ready(1)
        try:
            async with self._in_flight:
                await self._context.cache.current.wait()
                yield self._assumptions.assumed_node(pod.key, pod.metadata.uid) == node
        finally:
            self.backpressure.count_ready(-1)

    async def _bind(self, pod: Pod, node: str, claims: Claims, changed: asyncio.Event) -> bool:
        if any(each.hold for each in claims):
            # In a turn of its own: a write that follows another at once finds the API server's cache of the claim out
            # of date, and is carried out twice.
            async with self._turn(pod, node) as is_wanted:
                if is_wanted:
                    await self._devices.prepare(claims)
        async with self._turn(pod, node) as is_wanted:
            if is_wanted and (claims or names_extended_claim(pod)):
                await self._devices.write(pod, claims)
            if not (is_wanted and any(has_binding_conditions(each.planned.allocation) for each in claims)):
                return is_wanted and await self._post_binding(pod, node, claims, changed)
        reported, refs = asyncio.Event(), [pod.ref, *(each.planned.claim.ref for each in claims)]
        self._watch(refs, reported)
        try:
            await self._devices.await_conditions(pod, node, claims, reported)
        finally:
            self._unwatch(refs, reported)
        async with self._turn(pod, node) as is_wanted:
            return is_wanted and await self._post_binding(pod, node, claims, changed)

    async def _bind_claims(self, pod: Pod, node: str, writes: Writes, changed: asyncio.Event) -> None:
        try:
            for written in writes:
                async with self._in_flight:
                    await self._client.send_cheaply("PATCH", object_path(written), _claiming_patch(written), MERGE)
                self._written_at.append(time.monotonic())
        except ApiError as error:
            raise NotBoundError(f"binding volumes: {error}") from None

        def must_wait() -> bool:
            return bool(self._assumptions.assumed_node(pod.key, pod.metadata.uid)) and not self._claims_bound(pod, node)

        if not must_wait():
            return
        try:
            with self.backpressure.awaiting_volumes():
                async with asyncio.timeout(_PROVISIONING_SECONDS):
                    while must_wait():
                        changed.clear()
                        await changed.wait()
        except TimeoutError:
            raise NotBoundError(f"binding volumes: they were not bound within {_PROVISIONING_SECONDS} s") from None

    def _claims_bound(self, pod: Pod, node: str) -> bool:
        cluster, bound = self._cluster, True
        if cluster.get(Node, node) is None:
            raise NotBoundError(f"node {node} is gone")
        for key in pod.claim_keys:
            claim = cluster.get(PersistentVolumeClaim, key)
            if claim is None:
                raise NotBoundError(f"binding volumes: claim {key} is gone")
            # A provisioner that cannot serve the node says so by removing the annotation.
            chosen = claim.metadata.annotations.get(SELECTED_NODE) == node
            if not (claim.spec.volume_name or chosen or cluster.volumes.volume_of(claim)):
                raise NotBoundError(f"binding volumes: provisioning failed for claim {key}")
            bound &= claim.bound and cluster.volumes.volume_of(claim) is not None
        return bound

    def _why_unfit(self, pod: Pod, node: str) -> str | None:
        """Why the pod no longer fits on the node, if so: a cordon, another pod, or a volume provisioned elsewhere."""
        cluster = self._cluster
        if not ((info := cluster.nodes.infos.get(node)) and info.node):
            return "it is gone"
        with cluster.what_if():
            cluster.delete(Pod, pod.key)
            fit = evaluate(cluster, pod, Filters.NODE_LOCAL)
            reasons = [] if fit.feasible[info.row] else fit.reasons_on(info.row)
        # A new search would find the pod's own devices taken.
        return ", ".join(each.message for each in reasons if each.code not in _ABOUT_FREE_DEVICES) or None

    async def _post_binding(self, pod: Pod, node: str, claims: Claims, changed: asyncio.Event) -> bool:
        self._devices.check_not_taken(claims)
        body = {"metadata": {"name": pod.name, "uid": pod.metadata.uid}, "target": {"kind": "Node", "name": node}}
        in_doubt, unanswered, cause = False, False, ""
        for attempt in range(1, _BIND_ATTEMPTS + 1):
            if not self._context.holds_lease():
                cause = "the Lease was lost"
                break
            if changed.is_set() and (why := self._why_unfit(pod, node)):
                cause = f"node {node} no longer fits: {why}"
                break
            try:
                await self._client.post_cheaply(f"{object_path(pod)}/binding", body)
                self._written_at.append(time.monotonic())
                return True
            except ApiError as error:
                in_doubt, cause = in_doubt or error.inconclusive or error.status in (404, 409), str(error)
                if not error.inconclusive:
                    break
                unanswered = True
                await asyncio.sleep(backoff(attempt, error))
        if in_doubt:
            stored = await read_unless_deleted(self._client, pod)
            if stored is None or stored["spec"].get("nodeName"):  # the watch will end the assumption
                return stored is not None and stored["spec"]["nodeName"] == node
        raise NotBoundError(f"Binding rejected: {cause}", unanswered)


def _claiming_patch(written: KubeObject) -> dict[str, object]:
    """The patch that reserves a volume or selects a claim's node. It fails if the object has changed since."""
    version = {"resourceVersion": written.metadata.resource_version}
    if isinstance(written, PersistentVolumeClaim):
        return {"metadata": version | {"annotations": {SELECTED_NODE: written.metadata.annotations[SELECTED_NODE]}}}
    assert isinstance(written, PersistentVolume)  # only VolumeBinding reserves anything
    claim = written.spec.claim_ref
    assert claim is not None
    reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim.namespace}
    return {
        "metadata": version | {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
        "spec": {"claimRef": reference | {"name": claim.name, "uid": claim.uid}},
    }
