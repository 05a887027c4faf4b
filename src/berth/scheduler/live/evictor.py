"""Deletes the victims of a preemption as kube-scheduler does, and remembers them until they are gone."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from prometheus_client import Counter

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
        self._deletions: WeakValueDictionary[str, _Deletion] = WeakValueDictionary()  # by the victim's UID
        self.in_flight = asyncio.Semaphore(_AT_ONCE)

    def has_victims_leaving(self, pod: Pod) -> bool:
        """Whether any of the pod's victims is still on its node, even if no watch shows it terminating yet."""
        return any(map(self._still_here, self._leaving.get(pod.metadata.uid, ())))

    def choose(self, fit: Fit) -> Eviction | None:
        self._leaving = {uid: pods for uid, pods in self._leaving.items() if any(map(self._still_here, pods))}
        preemptor = Preemptor(self._cluster)
        # A PodDisruptionBudget's status lags. Charging a victim twice only makes Berth try other nodes first.
        preemptor.charge_pdbs(list({pod.key: pod for pods in self._leaving.values() for pod in pods}.values()))
        if eviction := preemptor.find(fit):
            self._leaving[fit.state.pod.metadata.uid] = eviction.victims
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
        self._leaving.pop(pod.metadata.uid, None)

    def _still_here(self, victim: Pod) -> bool:
        found = self._cluster.get(Pod, victim.key)
        return found is not None and found.metadata.uid == victim.metadata.uid and found.occupies_node
