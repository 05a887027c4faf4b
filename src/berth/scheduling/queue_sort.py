"""The order in which pods are placed."""

from datetime import datetime

from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import SELECTED_NODE, PersistentVolumeClaim

QueueKey = tuple[int, bool, datetime, str, str, int, str]


def queue_key(pod: Pod, tied_by_claim: bool = False) -> QueueKey:
    """Sorts pods by priority, then those that have only one possible node, then age, then name (db-2 before db-10)."""
    meta = pod.metadata
    has_choice = not (pod.pinned_to or pod.requested_node or tied_by_claim)
    series = meta.generate_name or meta.name
    return -pod.shape.priority, has_choice, pod.created, meta.namespace, series, len(meta.name), meta.name


def in_queue_order(cluster: Cluster) -> list[Pod]:
    """The cluster's pending pods, in the order in which they are placed."""

    def tied_by_claim(pod: Pod) -> bool:
        claims = filter(None, (cluster.get(PersistentVolumeClaim, key) for key in pod.claim_keys))
        return any(SELECTED_NODE in claim.metadata.annotations and not claim.bound for claim in claims)

    return sorted(cluster.pending.values(), key=lambda pod: queue_key(pod, bool(pod.volumes) and tied_by_claim(pod)))
