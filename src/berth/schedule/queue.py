"""The order in which pods are placed."""

from datetime import datetime

from berth.kube.pod import Pod

QueueKey = tuple[int, bool, datetime, str, str, int, str]


def queue_key(pod: Pod) -> QueueKey:
    """Priority, then pods with only one node to go to, then age, then name, with db-2 before db-10."""
    meta = pod.metadata
    has_choice = not (pod.pinned_to or pod.requested_node)
    series = meta.generate_name or meta.name
    return -pod.shape.priority, has_choice, pod.created, meta.namespace, series, len(meta.name), meta.name
