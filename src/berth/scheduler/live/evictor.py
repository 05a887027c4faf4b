"""Deletes the victims of a preemption as kube-scheduler does, and remembers them until they are gone."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from prometheus_client import Counter

from berth.cluster.index.grouped import Grouped
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.runtime.client.api import ApiError, timestamp
from berth.runtime.client.paths import object_path
from berth.runtime.controller import ControllerContext
from berth.scheduler.live.pod_status import patch_status
from berth.scheduling.engine import Fit
from berth.scheduling.preemption import Preemptor
from berth.scheduling.victims import Eviction

_AT_ONCE = 16
_VICTIMS = Counter("berth_scheduler_preemption_victims", "Pods deleted to make room.")


@dataclass
class _Deletion:
    """Shared by the pods that have chosen the same victim, so that only one of them deletes it."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    done: bool = False


class Evictor:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._cluster = context.cache.cluster
        self._leaving: dict[str, list[Pod]] = {}  # by the UID of the pod that preempted them
        self._victims: Grouped[str, str, Pod] = Grouped()  # the same, by namespace and key
        self._preemptors: Grouped[str, str, Pod] = Grouped()  # by the key of a victim, and their own UID
        self._deletions: WeakValueDictionary[str, _Deletion] = WeakValueDictionary()  # by the victim's UID
        self.in_flight = asyncio.Semaphore(_AT_ONCE)

    def has_victims_leaving(self, pod: Pod) -> bool:
        """Whether any of the pod's victims is still on its node, even if no watch shows it terminating yet."""
        return any(map(self._still_here, self._leaving.get(pod.metadata.uid, ())))

    def notice(self, old: KubeObject | None) -> None:
        """Call with the old object of every change. It forgets the preemptions whose victims have all gone."""
        if self._preemptors and isinstance(old, Pod):
            for pod in list(self._preemptors.get(old.key, {}).values()):
                if not self.has_victims_leaving(pod):
                    self.forget_victims(pod)

    def choose(self, fit: Fit) -> Eviction | None:
        pod = fit.state.pod
        # A PodDisruptionBudget's status lags. Charging a victim twice only makes Berth try other nodes first.
        if eviction := Preemptor(self._cluster, self._victims).find(fit):
            self.forget_victims(pod)
            self._leaving[pod.metadata.uid] = eviction.victims
            for victim in eviction.victims:
                self._victims.put(victim.metadata.namespace, victim.key, victim)
                self._preemptors.put(victim.key, pod.metadata.uid, pod)
        return eviction

    async def evict(self, pod: Pod, eviction: Eviction, may_go_on: Callable[[], bool]) -> bool:
        """Deletes the victims in turn. False if it stopped short, as `may_go_on` or the Lease asked. Raises ApiError.

        Each request waits for a turn of its own: one that follows another at once finds the API server's cache of the
        pod out of date, and is carried out twice.
        """
        context = self._context
        for victim in eviction.victims:
            deletion = self._deletions.setdefault(victim.metadata.uid, _Deletion())
            async with deletion.lock:
                try:
                    async with self.in_flight:
                        if not (may_go_on() and context.holds_lease()):
                            return False
                        if deletion.done or self._is_leaving(victim):
                            continue
                        await self._mark(victim, pod)
                    async with self.in_flight:
                        if not context.holds_lease():
                            return False
                        options = {"preconditions": {"uid": victim.metadata.uid}}
                        await context.client.send_cheaply("DELETE", object_path(victim), options)
                except ApiError as error:
                    if error.status not in (404, 409, 422):  # gone, or replaced by a pod of the same name
                        raise
                else:
                    _VICTIMS.inc()
                    message = f"Preempted by pod {pod.metadata.uid} on node {eviction.node}"
                    context.events.record(victim, "Preempted", message)
                deletion.done = True
        return True

    def _is_leaving(self, victim: Pod) -> bool:
        found = self._cluster.get(Pod, victim.key)
        return found is None or found.terminating

    async def _mark(self, victim: Pod, preemptor: Pod) -> None:
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{preemptor.shape.spec.scheduler_name}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": timestamp(),
        }
        await patch_status(self._context.client, victim, {"conditions": [condition]})

    def forget_victims(self, pod: Pod) -> None:
        for victim in self._leaving.pop(pod.metadata.uid, ()):
            self._preemptors.drop(victim.key, pod.metadata.uid)
            if victim.key not in self._preemptors:
                self._victims.drop(victim.metadata.namespace, victim.key)

    def _still_here(self, victim: Pod) -> bool:
        found = self._cluster.get(Pod, victim.key)
        return found is not None and found.metadata.uid == victim.metadata.uid and found.occupies_node
