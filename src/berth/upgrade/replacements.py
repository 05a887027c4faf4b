"""Follows the pods that controllers create in place of those that an upgrade evicts."""

from collections import Counter

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.owners import owner_ref
from berth.disruption.drain_simulator import DrainSimulator
from berth.kube.objects.pod import Pod
from berth.upgrade.state import RolloutState


class Replacements:
    """A new pod is a replacement only if its workload is short of one that the upgrade evicted."""

    def __init__(self, simulator: DrainSimulator, state: RolloutState) -> None:
        self._cluster, self._pdbs, self._state = simulator.cluster, simulator.pdbs, state

    def evicted(self, pod: Pod) -> None:
        if replacement_for(self._cluster, pod):
            self._count(pod, 1)
            if pod.phase == "Running" and not pod.ready:
                self._state.never_ready.add(self._workload(pod))

    def not_evicted(self, pod: Pod) -> None:
        self._count(pod, -1)

    def notice(self, old: Pod | None, new: Pod | None) -> None:
        state = self._state
        is_new = new is not None and (old is None or old.metadata.uid != new.metadata.uid)
        if old and (new is None or new.ready or is_new):
            state.replacements.discard(old.key)
        if new and is_new and state.awaited and self._workload(new) in state.awaited:
            self._count(new, -1)
            if not new.ready:
                state.replacements.add(new.key)

    def catch_up(self) -> None:
        """Makes up for the changes that no process was there to notice."""
        state, pods = self._state, self._cluster.all(Pod)
        state.replacements = {key for key in state.replacements if key in pods and not pods[key].ready}
        for key, pod in sorted(pods.items()) if state.awaited else ():
            if not pod.ready and key not in state.replacements and pod.created.timestamp() >= state.started_at - 1:
                self.notice(None, pod)

    def is_starting(self, pod: Pod) -> bool:
        """Whether it is a replacement that is not to be evicted until it is ready, as the pod before it was."""
        return pod.key in self._state.replacements and self._workload(pod) not in self._state.never_ready

    def by_budget(self) -> Counter[str]:
        """The replacements that have a node, and will give their budget a disruption back once they are ready."""
        pods = (self._cluster.all(Pod)[key] for key in self._state.replacements)
        return Counter(key for pod in pods if pod.node_name and self.is_starting(pod) for key in self._pdbs.of(pod))

    def _workload(self, pod: Pod) -> str:
        return owner_ref(self._cluster, pod) or ""

    def _count(self, pod: Pod, change: int) -> None:
        awaited, workload = self._state.awaited, self._workload(pod)
        if (count := awaited.pop(workload, 0) + change) > 0:
            awaited[workload] = count
