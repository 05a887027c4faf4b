"""Reports bound pods that lack an attach slot or a CSI driver, and evicts them with --rescue."""

import asyncio
import time

import structlog
from prometheus_client import Counter, Gauge

from berth.guard.stuck import Suspects, is_starting, stuck_pods, will_be_recreated
from berth.kube.objects.pod import Pod
from berth.runtime.client.api import ApiError
from berth.runtime.controller import ControllerContext
from berth.runtime.eviction import evict

_SCAN_SECONDS = 1.0
_STUCK = Gauge("berth_guard_stuck_pods", "Bound pods that cannot start for want of an attach slot or a driver.")
_RESCUED = Counter("berth_guard_rescued_pods", "Stuck pods evicted.")
_log = structlog.get_logger()


class Rescuer:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._settings = context.settings.guard
        self._cluster = context.cache.cluster
        self._stuck_since: dict[str, float] = {}  # by UID
        self._next_eviction = 0.0

    async def run(self) -> None:
        self._stuck_since.clear()
        tracked = Suspects(self._cluster)
        try:
            while True:
                await asyncio.sleep(min(_SCAN_SECONDS, max(self._settings.rescue_interval, 0.1)))
                suspects = await self._suspects(tracked)
                if self._context.may_act():
                    await self._scan(suspects, time.monotonic())
        finally:
            _STUCK.set(0)

    async def _suspects(self, tracked: Suspects) -> list[Pod]:
        """The pods that may be stuck. It yields after each node, so that no binding waits for the scan."""
        keys: set[str] = set()
        for info in tracked.nodes_to_check():
            keys.update(pod.key for pod in tracked.on(info))
            await asyncio.sleep(0)
        current = (self._cluster.get(Pod, key) for key in keys)
        return [pod for pod in current if pod and pod.occupies_node and is_starting(pod)]

    async def _scan(self, suspects: list[Pod], now: float) -> None:
        assumed_node = self._context.cache.assumptions.assumed_node
        bound = [pod for pod in suspects if not assumed_node(pod.key, pod.metadata.uid)]
        stuck = stuck_pods(self._cluster, bound)
        for pod, reason in stuck:
            if pod.metadata.uid not in self._stuck_since:
                self._context.events.record(pod, "StuckOnVolume", reason.message, warning=True)
        self._stuck_since = {pod.metadata.uid: self._stuck_since.get(pod.metadata.uid, now) for pod, _ in stuck}
        _STUCK.set(len(stuck))
        if not self._settings.rescue or now < self._next_eviction:
            return
        overdue = [
            (pod, reason)
            for pod, reason in stuck
            if now - self._stuck_since[pod.metadata.uid] >= self._settings.rescue_after
            and will_be_recreated(self._cluster, pod)
        ]
        if overdue:
            pod, reason = min(overdue, key=lambda entry: self._stuck_since[entry[0].metadata.uid])
            self._next_eviction = now + self._settings.rescue_interval
            self._stuck_since[pod.metadata.uid] = now  # one that cannot be evicted must not hold up the rest
            await self._evict(pod, reason.message)

    async def _evict(self, pod: Pod, why: str) -> None:
        # With the version, a pod that has started since it was last seen is left alone.
        try:
            await evict(self._context.client, pod, resourceVersion=pod.metadata.resource_version)
        except ApiError as error:
            _log.warning("not rescued", pod=pod.key, error=str(error))
            return
        _RESCUED.inc()
        _log.info("rescued", pod=pod.key, node=pod.node_name, cause=why)
        self._context.events.record(pod, "Rescued", f"Evicted so that it is placed again: {why}")
