"""The pods that a workload already has."""

from collections import Counter

from berth.cluster.owners import REVISION_KINDS, owner_ref, workload_of
from berth.cluster.released_pods import RELEASED, release_of
from berth.cluster.replica_runs import replica_runs
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import (
    DaemonSet,
    Deployment,
    DeploymentConfig,
    Job,
    OtherWorkload,
    Rollout,
    StatefulSet,
    Workload,
)
from berth.kube.selectors import matches


def members(cluster: Cluster, workload: Workload) -> list[Pod]:
    """The workload's pods. A doubtful one counts, so that a pod of a partial dump is never created a second time.

    A pod that start-first has released does not, since its ReplicaSet makes another.
    """
    selector = workload.spec.pod_selector()
    runs = replica_runs(cluster.pods.in_namespace(workload.metadata.namespace, selector))
    own = (run for run in runs if _belongs(cluster, run[0], workload, adopts=bool(selector)))
    return [pod for run in own for pod in run if not release_of(pod)]


def fewest_active_members(cluster: Cluster) -> Counter[int]:
    """By a workload's `id`, a lower bound on its `members` that are neither finished nor terminating.

    It follows the pods' owner references, and so needs no search for each workload, but misses the pods it would adopt.
    """
    counts: Counter[int] = Counter()
    for run in cluster.replica_runs():
        workload, labels = workload_of(cluster, run[0]), run[0].metadata.labels
        if workload is None or isinstance(workload, StatefulSet | DaemonSet | Job) or RELEASED in labels:
            continue  # those kinds need more than a count
        selector = workload.spec.pod_selector()
        if matches(selector, labels) and _belongs(cluster, run[0], workload, adopts=bool(selector)):
            counts[id(workload)] += len([pod for pod in run if not (pod.finished or pod.terminating)])
    return counts


def _belongs(cluster: Cluster, pod: Pod, workload: Workload, adopts: bool) -> bool:
    reference = pod.metadata.controller
    if reference is None:
        return pod.metadata.labels.get("job-name") == workload.name if isinstance(workload, Job) else adopts
    if (reference.kind, reference.name) == (workload.ref.partition("/")[0], workload.name):
        return True
    if isinstance(workload, OtherWorkload):  # its controller may make pods by way of any other kind
        return owner_ref(cluster, pod) == workload.ref or (adopts and workload_of(cluster, pod) is None)
    if not (isinstance(workload, Deployment | DeploymentConfig | Rollout) and reference.kind in REVISION_KINDS):
        return False
    if reference.kind != ("ReplicationController" if isinstance(workload, DeploymentConfig) else "ReplicaSet"):
        return False
    if (top := owner_ref(cluster, pod)) != f"{reference.kind}/{pod.metadata.namespace}/{reference.name}":
        return top == workload.ref
    # The ReplicaSet has no owner and would be adopted, or is not in the input. Its name is the workload's and a hash.
    return workload_of(cluster, pod) is not None or reference.name.rpartition("-")[0] == workload.name
