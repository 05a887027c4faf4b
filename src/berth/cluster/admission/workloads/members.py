"""The pods that a workload already has."""

from berth.cluster.owners import workload_of
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import Deployment, Job, Workload


def members(cluster: Cluster, workload: Workload) -> list[Pod]:
    """The workload's pods. A doubtful one counts, so that a pod of a partial dump is never created a second time."""
    selector = workload.spec.pod_selector()
    found = cluster.pods.in_namespace(workload.metadata.namespace, selector)
    return [pod for pod in found if _belongs(cluster, pod, workload, adopts=bool(selector))]


def _belongs(cluster: Cluster, pod: Pod, workload: Workload, adopts: bool) -> bool:
    reference = pod.metadata.controller
    if reference is None:
        return pod.metadata.labels.get("job-name") == workload.name if isinstance(workload, Job) else adopts
    if (reference.kind, reference.name) == (type(workload).__name__, workload.name):
        return True
    if not (isinstance(workload, Deployment) and reference.kind == "ReplicaSet"):
        return False
    owner = workload_of(cluster, pod)
    if owner is not None and (owner is workload or owner.metadata.controller or isinstance(owner, Deployment)):
        return owner is workload
    # The ReplicaSet is not in the input, or has no owner and would be adopted. Its name is the Deployment's and a hash.
    return owner is not None or reference.name.rpartition("-")[0] == workload.name
