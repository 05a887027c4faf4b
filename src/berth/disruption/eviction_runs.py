"""Groups the pods that drains treat alike, so that a question about every node is answered once for each workload.

A run is a list of replicas that are neighbours in the cluster's order of pods. Unlike `DrainFacts`, which replicas also
share, it ends where a pod's local volumes or its deletion differ, so that its first pod can stand for all.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from berth.cluster.admission.workloads.replacement import is_replaced
from berth.cluster.replica_runs import REPLICA_FIELDS
from berth.cluster.state import Cluster
from berth.disruption.policy import ANNOTATIONS_READ, must_leave
from berth.kube.objects.pod import Pod
from berth.kube.well_known import DO_NOT_DISRUPT

_FIELDS = attrgetter(
    *REPLICA_FIELDS,
    *("metadata.deletion_timestamp", "empty_dirs", "local_volumes", "host_paths"),  # for the eviction policy
    *("pinned_to", "nominated_node", "refusal", "own_claims"),  # for where a replacement may go
)


def eviction_runs(cluster: Cluster) -> list[list[Pod]]:
    """The `pods_to_drain` of every node, in runs of replicas of which `EvictionPolicy` says the same.

    The pods of a run may differ in readiness, and in which claims they mount, if any has volumes.
    """
    bound = [pod for pod in cluster.all(Pod).values() if pod.occupies_node]
    runs = (list(run) for _, run in groupby(bound, _what_is_read))
    return [run for run in runs if must_leave(cluster, run[0])]


def replaced_runs(cluster: Cluster, runs: list[list[Pod]]) -> Iterator[list[Pod]]:
    """The runs without the pods that no controller would create again."""
    for run in runs:
        if run[0].keeps_its_name:  # its StatefulSet may want only some ordinals
            if replaced := [pod for pod in run if is_replaced(cluster, pod)]:
                yield replaced
        elif is_replaced(cluster, run[0]):
            yield run


def _what_is_read(pod: Pod) -> tuple[object, ...]:
    """Equal for the pods of a run. The annotations that network plugins give each pod must not end one."""
    annotations = pod.metadata.annotations
    if not annotations or ANNOTATIONS_READ.isdisjoint(annotations):
        return _FIELDS(pod), not pod.volumes
    # A do-not-disrupt duration counts from the pod's start.
    return _FIELDS(pod), not pod.volumes, annotations, DO_NOT_DISRUPT in annotations and pod.start_time
