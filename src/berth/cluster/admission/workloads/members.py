"""The pods that a workload already has."""

from berth.cluster.owners import REVISION_KINDS, owner_ref, workload_of
from berth.cluster.released_pods import release_of
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import Deployment, DeploymentConfig, Job, OtherWorkload, Rollout, Workload


def members(cluster: Cluster, workload: Workload) -> list[Pod]:
    """The workload's pods. A doubtful one counts, so that a pod of a partial dump is never created a second time.

    A pod that start-first has released does not, since its ReplicaSet makes another.
    """
    selector = workload.spec.pod_selector()
    found, last, belongs = [], None, False
    for pod in cluster.pods.in_namespace(workload.metadata.namespace, selector):
        meta = pod.metadata
        # Replicas that were read together share these two, which are all that `_belongs` reads of a pod.
        if last is None or meta.owner_references is not last.owner_references or meta.labels is not last.labels:
            last, belongs = meta, _belongs(cluster, pod, workload, adopts=bool(selector))
        if belongs and not release_of(pod):
            found.append(pod)
    return found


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
