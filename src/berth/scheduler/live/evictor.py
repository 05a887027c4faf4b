"""Deletes the victims of a preemption as kube-scheduler does, and remembers them until they are gone."""

from prometheus_client import Counter

from berth.kube.objects.pod import Pod
from berth.runtime.client.api import ApiError, timestamp
from berth.runtime.client.paths import object_path
from berth.runtime.controller import ControllerContext
from berth.scheduler.live.pod_status import patch_status
from berth.scheduling.engine import Fit
from berth.scheduling.preemption import Preemptor
from berth.scheduling.victims import Eviction

_VICTIMS = Counter("berth_scheduler_preemption_victims", "Pods deleted to make room.")


class Evictor:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._cluster = context.cache.cluster
        self._leaving: dict[str, list[Pod]] = {}  # by the UID of the pod that preempted them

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

    async def evict(self, pod: Pod, eviction: Eviction) -> None:
        context = self._context
        message = f"{pod.shape.spec.scheduler_name}: preempting to accommodate a higher priority pod"
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": message,
        }
        for victim in eviction.victims:
            if victim.terminating or not context.holds_lease():
                continue
            try:
                await patch_status(
                    context.client, victim, {"conditions": [condition | {"lastTransitionTime": timestamp()}]}
                )
                await context.client.delete(object_path(victim), victim.metadata.uid)
            except ApiError as error:
                if error.status not in (404, 409, 422):  # gone, or replaced by a pod of the same name
                    raise
            else:
                _VICTIMS.inc()
                context.events.record(
                    victim, "Preempted", f"Preempted by pod {pod.metadata.uid} on node {eviction.node}"
                )

    def forget_victims(self, pod: Pod) -> None:
        self._leaving.pop(pod.metadata.uid, None)

    def _still_here(self, victim: Pod) -> bool:
        found = self._cluster.get(Pod, victim.key)
        return found is not None and found.metadata.uid == victim.metadata.uid and found.occupies_node
