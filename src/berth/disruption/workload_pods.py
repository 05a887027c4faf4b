"""Each workload's pods, by whether they are ready."""

from berth.cluster.owners import replica_owner_ref
from berth.cluster.replica_runs import replica_runs
from berth.cluster.state import Cluster
from berth.disruption.placeholders import is_placeholder
from berth.kube.objects.pod import Pod


class WorkloadPods:
    def __init__(self) -> None:
        self.ready: set[str] = set()
        self.unready: dict[str, Pod] = {}
        self.ending: set[str] = set()  # terminating, and replaced only once they are gone

    def __len__(self) -> int:
        return len(self.ready) + len(self.unready) + len(self.ending)


class PodsByWorkload:
    """Tell `notice` of every change to a pod. A Deployment's ReplicaSets count as one workload."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: dict[str, WorkloadPods] = {}
        self._workloads: dict[str, str] = {}  # by pod, since its ReplicaSet may be gone before it
        for run in replica_runs(cluster.all(Pod).values()):
            for pod in filter(_counts, run) if (workload := self._workload_of_replica(run[0])) else ():
                if not is_placeholder(cluster, pod):
                    self._enter(pod, workload)

    def of(self, workload: str) -> WorkloadPods:
        pods = self._pods.get(workload)
        return WorkloadPods() if pods is None else pods

    def workload_of(self, pod: Pod) -> str:
        """Empty for a pod that is not kept running, as a Job's is not, that belongs to its node, or a placeholder."""
        return self._workloads.get(pod.key) or self._find_workload(pod)

    def notice(self, old: Pod | None, new: Pod | None) -> tuple[str, str]:
        """Returns the workload that the old pod counted for, and that of the new one. Either may be empty."""
        left = entered = ""
        if old and (left := self._workloads.pop(key := old.key, "")):
            pods = self._pods[left]
            pods.ready.discard(key)
            pods.ending.discard(key)
            pods.unready.pop(key, None)
        if new and _counts(new):
            is_same = old and left and old.metadata is new.metadata and old.shape is new.shape
            if entered := left if is_same else self._find_workload(new):
                self._enter(new, entered)
        if left and left != entered and not self._pods[left]:
            del self._pods[left]
        return left, entered

    def _find_workload(self, pod: Pod) -> str:
        return "" if is_placeholder(self._cluster, pod) else self._workload_of_replica(pod)

    def _workload_of_replica(self, pod: Pod) -> str:
        owner, ends_by_itself = pod.metadata.controller, pod.shape.spec.restart_policy in ("Never", "OnFailure")
        if owner is None or owner.kind in ("DaemonSet", "Job", "Node") or ends_by_itself:
            return ""
        if self._cluster.operators.is_bound_to_node(pod):
            return ""
        return replica_owner_ref(self._cluster, pod) or ""

    def _enter(self, pod: Pod, workload: str) -> None:
        self._workloads[key := pod.key] = workload
        if (pods := self._pods.get(workload)) is None:
            pods = self._pods[workload] = WorkloadPods()
        if pod.terminating:
            pods.ending.add(key)
        elif pod.ready:
            pods.ready.add(key)
        else:
            pods.unready[key] = pod


def _counts(pod: Pod) -> bool:
    return not pod.finished and (not pod.terminating or pod.keeps_its_name)
