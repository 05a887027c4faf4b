"""Each workload's pods, by whether they are ready."""

from berth.cluster.state import Cluster
from berth.disruption.drain_facts import facts_of
from berth.disruption.pod_change import PodChange
from berth.kube.objects.pod import Pod


class WorkloadPods:
    __slots__ = ("ending", "ready", "unready")

    def __init__(self) -> None:
        self.ready: set[str] = set()
        self.unready: dict[str, Pod] = {}
        self.ending: dict[str, Pod] = {}  # terminating, and replaced only once they are gone

    def __len__(self) -> int:
        return len(self.ready) + len(self.unready) + len(self.ending)


class PodsByWorkload:
    """Tell `notice` of every change to a pod. A Deployment's ReplicaSets count as one workload."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: dict[str, WorkloadPods] = {}
        self._workloads: dict[str, str] = {}  # by pod, since its ReplicaSet may be gone before it
        for key, pod in cluster.all(Pod).items():
            if (workload := facts_of(cluster, pod).workload) and not pod.finished:
                self._enter(key, pod, workload)

    def of(self, workload: str) -> WorkloadPods:
        pods = self._pods.get(workload)
        return WorkloadPods() if pods is None else pods

    def workload_of(self, pod: Pod) -> str:
        """Empty for a pod that is not kept running, as a Job's is not, that belongs to its node, or a placeholder."""
        return self._workloads.get(pod.key) or facts_of(self._cluster, pod).workload

    def notice(self, change: PodChange) -> tuple[str, str]:
        """Returns the workload that the old pod counted for, and that of the new one. Either may be empty."""
        key, old, new, entered = change.key, change.old, change.new, ""
        if left := self._workloads.pop(key, "") if old else "":
            pods = self._pods[left]
            pods.ready.discard(key)
            pods.ending.pop(key, None)
            pods.unready.pop(key, None)
        if new and not new.finished:
            is_same = left and old and old.metadata is new.metadata and old.shape is new.shape
            if (workload := left if is_same else change.facts.workload) and self._enter(key, new, workload):
                entered = workload
        if left and left != entered and not (pods.ready or pods.unready or pods.ending):
            del self._pods[left]
        return left, entered

    def _enter(self, key: str, pod: Pod, workload: str) -> bool:
        """False for a terminating pod that has its replacement already."""
        if (is_terminating := pod.terminating) and not pod.keeps_its_name:
            return False
        self._workloads[key] = workload
        if (pods := self._pods.get(workload)) is None:
            pods = self._pods[workload] = WorkloadPods()
        if is_terminating:
            pods.ending[key] = pod
        elif pod.ready:
            pods.ready.add(key)
        else:
            pods.unready[key] = pod
        return True
