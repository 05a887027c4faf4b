"""The validating webhook on pods/binding. It reserves the attach slots of each binding that it allows."""

import asyncio
import time
from collections.abc import Callable

from aiohttp import web
from prometheus_client import Counter, Gauge

from berth.guard.live.csi_use import uses_csi, uses_csi_on_server
from berth.guard.live.review import BindingRequest, answer, read_review
from berth.guard.verdict import objections
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.runtime.client.api import ApiError
from berth.runtime.client.paths import object_path
from berth.runtime.controller import ControllerContext

_CACHE_LAG_SECONDS = 0.3
_LOOK_UP_SECONDS = 1.2
_LONGEST_REQUEST_SECONDS = 70  # an API server gives up on a request after 60
_NOT_NOW = "this replica of the guard cannot count attach slots just now; the scheduler will try again"

_BINDINGS = Counter("berth_guard_bindings", "Bindings reviewed, by outcome.", ["result"])
_RESERVED = Gauge("berth_guard_reservations", "Bindings allowed and not yet seen.")


class Gate:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._enforce = context.settings.guard.enforce
        self._cluster = context.cache.cluster
        self._assumptions = context.cache.assumptions
        self._reserved: dict[str, tuple[Pod, float]] = {}
        self.on_refusal: Callable[[Pod, str], None] | None = None  # set while this replica leads
        _RESERVED.set_function(lambda: len(self._assumptions))

    async def handle(self, http: web.Request) -> web.Response:
        try:
            request = read_review(await http.read())
        except ValueError as error:
            return web.Response(status=400, text=f"not the AdmissionReview of a binding: {error}\n")
        try:
            result, objection = await self._review(request)
        except (ApiError, TimeoutError):
            # Not a refusal: the pod may have no volume at all. The webhook's failurePolicy decides.
            return web.Response(status=503, text="the pod could not be looked up\n")
        if not request.dry_run:
            _BINDINGS.labels(result).inc()
        response = web.Response(body=answer(request, objection, self._enforce), content_type="application/json")
        if result == "deferred":
            response.force_close()  # so that the API server's next connection may reach the leader
        return response

    async def _review(self, request: BindingRequest) -> tuple[str, str | None]:
        give_up = time.monotonic() + _CACHE_LAG_SECONDS
        while (pod := self._known_pod(request)) is None and self._context.cache.current.is_set():
            if time.monotonic() > give_up:
                pod = self._known_pod(request, claims_may_be_unbound=True)
                break
            await asyncio.sleep(0.005)
        if pod is None:
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                with_csi = await uses_csi_on_server(self._context.client, request.pod)
        else:
            with_csi = pod.needs_node and uses_csi(self._cluster, pod)
        if not with_csi:
            return "allowed", None
        if pod is None or self.on_refusal is None or not self._context.may_act():
            return "deferred", _NOT_NOW if self._enforce else None
        earlier = self._assumptions.assumed_node(pod.key, pod.metadata.uid)
        if self._enforce and earlier not in (None, request.node):
            return "deferred", f"an earlier binding of this pod, to node {earlier}, may still go through"
        return self._count_slots(request, pod, self.on_refusal)

    def _known_pod(self, request: BindingRequest, claims_may_be_unbound: bool = False) -> Pod | None:
        """The pod from the informer cache, or None if the cache seems to lag behind the request.

        A scheduler binds only once the claims are bound, so an unbound claim usually means that it lags.
        """
        pod = self._assumptions.observed(Pod, request.pod)
        if pod is None or request.pod_uid not in ("", pod.metadata.uid):
            return None
        for key in pod.claim_keys:
            claim = self._cluster.get(PersistentVolumeClaim, key)
            if claim is None or not (claims_may_be_unbound or (claim.bound and self._cluster.volumes.volume_of(claim))):
                return None
        # Without a UID, a pod that looks bound may be the one before this, of the same name.
        return pod if request.pod_uid or pod.needs_node else None

    def _count_slots(
        self, request: BindingRequest, pod: Pod, on_refusal: Callable[[Pod, str], None]
    ) -> tuple[str, str | None]:
        """Checks the binding and reserves its slots. It never awaits, so the next binding sees the reservation."""
        reasons = objections(self._cluster, pod, request.node)
        objection = f"node {request.node}: {', '.join(reason.message for reason in reasons)}" if reasons else None
        if not request.dry_run:
            if objection and self._enforce:
                on_refusal(pod, request.node)
            else:
                self._assumptions.place(pod, request.node)
                self._reserved[pod.key] = (pod, time.monotonic())
            if objection and not self._enforce:
                self._context.events.record(pod, "UnsafeBinding", f"The guard would refuse {objection}", warning=True)
        return ("allowed" if objection is None else "refused" if self._enforce else "audited"), objection

    async def release_failed_bindings(self) -> None:
        """Frees the slots of allowed bindings that failed, once the API server shows that the pod is unbound."""
        while True:
            await asyncio.sleep(5)
            for key, entry in list(self._reserved.items()):
                pod, since = entry
                if self._assumptions.assumed_node(key, pod.metadata.uid):
                    if time.monotonic() - since < _LONGEST_REQUEST_SECONDS or not await self._shown_unbound(pod):
                        continue
                    if self._reserved[key] is entry:
                        self._assumptions.forget(key, pod.metadata.uid)
                if self._reserved[key] is entry:
                    del self._reserved[key]

    async def _shown_unbound(self, pod: Pod) -> bool:
        try:
            return "nodeName" not in (await self._context.client.get(object_path(pod)))["spec"]
        except ApiError:
            return False
