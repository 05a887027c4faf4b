"""Deletes the victims of a preemption as kube-scheduler does, and remembers them until they are gone."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from prometheus_client import Counter

from berth.cluster.index.grouped import Grouped
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.runtime.client.api import ApiError, backoff, timestamp
from berth.runtime.client.paths import object_path
from berth.runtime.controller import ControllerContext
from berth.scheduler.live.pod_status import patch_status, read_unless_deleted
from berth.scheduling.engine import Fit
from berth.scheduling.preemption import Preemptor
from berth.scheduling.victims import Eviction

_AT_ONCE = 16
_FROM_WEBHOOK = re.compile("admission webhook |failed calling webhook")  # the word alone may be in the pod's name
_VICTIMS = Counter("berth_scheduler_preemption_victims", "Pods deleted to make room.")


@dataclass
class _Deletion:
    """Shared by the pods that are deleting one victim at the same time."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_recorded: bool = False  # its Preempted event


class Evictor:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._cluster = context.cache.cluster
        self._leaving: dict[str, Eviction] = {}  # by the UID of the pod that preempts
        self._victims: Grouped[str, str, Pod] = Grouped()  # their victims, by namespace and key
        self._preemptors: Grouped[str, str, Pod] = Grouped()  # by the key of a victim, and their own UID
        # Several pods may choose the same victim, and only one is to delete it. These two are by the victim's UID.
        self._deletions: WeakValueDictionary[str, _Deletion] = WeakValueDictionary()
        self._deleted: set[str] = set()  # victims that were deleted, and have not left their node yet
        self._denied: dict[str, list[Pod]] = {}  # by the UID of a pending pod, victims that it was not let delete
        self.in_flight = asyncio.Semaphore(_AT_ONCE)

    def node_with_victims_of(self, pod: Pod) -> str:
        """The node that the pod's victims have yet to leave, even if no watch shows them terminating. Empty if none."""
        eviction = self._leaving.get(pod.metadata.uid)
        return eviction.node if eviction and any(map(self._still_here, eviction.victims)) else ""

    def notice(self, old: KubeObject | None) -> None:
        """Call with the old object of every change. It forgets the preemptions whose victims have all gone."""
        if (self._preemptors or self._deleted or self._denied) and isinstance(old, Pod):
            if not self._is_pending(old):
                self._denied.pop(old.metadata.uid, None)
            if not self._still_here(old):
                self._deleted.discard(old.metadata.uid)
            for pod in list(self._preemptors.get(old.key, {}).values()):
                if not self.node_with_victims_of(pod):
                    self._forget(pod)

    def choose(self, fit: Fit) -> Eviction | None:
        """Passes over the victims whose deletion was denied to this pod. With no others left, it tries them again."""
        pod = fit.state.pod
        denied = list(filter(self._needs_deleting, self._denied.get(pod.metadata.uid, ())))
        # A PodDisruptionBudget's status lags. Charging a victim twice only makes Berth try other nodes first.
        if eviction := Preemptor(self._cluster, self._victims, denied).find(fit):
            self._remember(pod, eviction)
        elif self._denied.pop(pod.metadata.uid, None):
            return self.choose(fit)
        return eviction

    def abandon(self, pod: Pod, eviction: Eviction) -> None:
        """Forgets a preemption that never began. A later one of the same pod stands."""
        if self._leaving.get(pod.metadata.uid) is eviction:
            self._forget(pod)

    async def evict(self, pod: Pod, eviction: Eviction, may_go_on: Callable[[], bool]) -> bool:
        """Deletes the victims in turn. False if it stopped short, as `may_go_on` or the Lease asked. Raises ApiError.

        Either way, the pod goes on waiting for the victims that were deleted, and for no others.
        """
        finished = 0
        try:
            # A denial that came after the first deletion would have cost that victim for nothing.
            for victim in list(filter(self._needs_deleting, eviction.victims))[1:]:
                async with self._noting_denial(victim, pod), self.in_flight:
                    if not may_go_on():
                        return False
                    await self._mark(victim, pod, dry_run=True)
                    await self._send_delete(victim, dryRun=["All"])
            for victim in eviction.victims:
                async with self._noting_denial(victim, pod):
                    if not await self._evict_one(victim, pod, eviction.node, may_go_on):
                        return False
                if self._still_here(victim):
                    self._deleted.add(victim.metadata.uid)
                finished += 1
            return True
        finally:
            if finished < len(eviction.victims) and self._leaving.get(pod.metadata.uid) is eviction:
                deleted = list(filter(self._still_here, eviction.victims[:finished]))
                self._remember(pod, eviction._replace(victims=deleted))

    @asynccontextmanager
    async def _noting_denial(self, victim: Pod, pod: Pod) -> AsyncIterator[None]:
        """Wraps writes to a victim. It drops the error of one that has gone, and remembers one that may not go."""
        try:
            yield
        except ApiError as error:
            if await self._is_gone(victim, error):
                return
            if _is_denial(error) and self._is_pending(pod):
                self._denied.setdefault(pod.metadata.uid, []).append(victim)
            raise

    async def _evict_one(self, victim: Pod, pod: Pod, node: str, may_go_on: Callable[[], bool]) -> bool:
        """Marks and deletes the victim, unless it is leaving already. False if the preemption must stop.

        The two requests queue separately: a write that follows another at once finds the API server's cache of the pod
        out of date, and is carried out twice.
        """
        context, deletion = self._context, self._deletions.setdefault(victim.metadata.uid, _Deletion())
        async with deletion.lock:
            async with self.in_flight:
                if not (may_go_on() and context.holds_lease()):
                    return False
                if not self._needs_deleting(victim):
                    return True
                await self._mark(victim, pod)
            async with self.in_flight:
                if not context.holds_lease():
                    return False
                in_doubt = await self._try_to_delete(victim)
        if in_doubt and not await self._settle_deletion(victim, in_doubt, may_go_on):
            return False
        if not deletion.is_recorded:
            deletion.is_recorded = True
            _VICTIMS.inc()
            context.events.record(victim, "Preempted", f"Preempted by pod {pod.metadata.uid} on node {node}")
        return True

    async def _try_to_delete(self, victim: Pod) -> ApiError | None:
        """Returns the error of a deletion that may yet take effect, and raises any other."""
        try:
            await self._send_delete(victim)
        except ApiError as error:
            if not error.inconclusive or _is_denial(error):
                raise
            return error
        return None

    async def _settle_deletion(self, victim: Pod, error: ApiError, may_go_on: Callable[[], bool]) -> bool:
        """Repeats a deletion until it is carried out or denied, since with another victim both might go."""
        failures = 0
        while True:
            await asyncio.sleep(backoff(failures := failures + 1, error))
            if not await read_unless_deleted(self._context.client, victim):
                return True
            if _is_denial(error):
                raise error
            try:
                async with self.in_flight:
                    if not (may_go_on() and self._still_here(victim)):
                        return False
                    if self._context.holds_lease():
                        await self._send_delete(victim)
                        return True
            except ApiError as again:
                error = again

    async def _send_delete(self, victim: Pod, **options: object) -> None:
        options["preconditions"] = {"uid": victim.metadata.uid}
        await self._context.client.send_cheaply("DELETE", object_path(victim), options)

    async def _is_gone(self, victim: Pod, refusal: ApiError) -> bool:
        if refusal.status in (409, 422):  # the UID is another pod's by now, or an admission policy denies the request
            return not await read_unless_deleted(self._context.client, victim)
        return refusal.status == 404

    def _needs_deleting(self, victim: Pod) -> bool:
        is_deleted = victim.metadata.uid in self._deleted
        return not is_deleted and self._still_here(victim) and not self._cluster.all(Pod)[victim.key].terminating

    async def _mark(self, victim: Pod, preemptor: Pod, dry_run: bool = False) -> None:
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{preemptor.shape.spec.scheduler_name}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": timestamp(),
        }
        await patch_status(self._context.client, victim, {"conditions": [condition]}, dry_run)

    def _remember(self, pod: Pod, eviction: Eviction) -> None:
        self._forget(pod)
        if eviction.victims:
            self._leaving[pod.metadata.uid] = eviction
        for victim in eviction.victims:
            self._victims.put(victim.metadata.namespace, victim.key, victim)
            self._preemptors.put(victim.key, pod.metadata.uid, pod)

    def _forget(self, pod: Pod) -> None:
        eviction = self._leaving.pop(pod.metadata.uid, None)
        for victim in eviction.victims if eviction else ():
            self._preemptors.drop(victim.key, pod.metadata.uid)
            if victim.key not in self._preemptors:
                self._victims.drop(victim.metadata.namespace, victim.key)

    def _is_pending(self, pod: Pod) -> bool:
        found = self._cluster.pending.get(pod.key)
        return found is not None and found.metadata.uid == pod.metadata.uid

    def _still_here(self, victim: Pod) -> bool:
        found = self._cluster.get(Pod, victim.key)
        return found is not None and found.metadata.uid == victim.metadata.uid and found.occupies_node


def _is_denial(error: ApiError) -> bool:
    """Whether RBAC or admission refused the write. A webhook that fails, or cannot be reached, gives status 500."""
    if error.status >= 500:
        return bool(_FROM_WEBHOOK.search(str(error)))
    return not (error.transient or error.status == 401)
