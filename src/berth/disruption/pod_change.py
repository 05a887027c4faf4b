"""A change to one pod, with what all the indexes that follow pods need to know of it."""

from berth.cluster.state import Cluster
from berth.disruption.drain_facts import facts_of
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod


class PodChange:
    """`pod`, `facts` and `is_terminating` are of the new pod, or of the old one if it is gone."""

    __slots__ = ("facts", "is_healthy", "is_terminating", "key", "new", "old", "old_budgets", "pod", "was_healthy")

    def __init__(self, cluster: Cluster, key: str, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        self.key, self.old, self.new, self.pod = key, old, new, pod
        self.facts = facts_of(cluster, pod)
        is_relabelled = old is not None and old.metadata.labels is not pod.metadata.labels
        self.old_budgets = facts_of(cluster, old).budgets if old and is_relabelled else self.facts.budgets
        self.is_terminating = pod.metadata.deletion_timestamp is not None
        self.was_healthy = old is not None and old.ready and old.metadata.deletion_timestamp is None
        self.is_healthy = new is not None and new.ready and not self.is_terminating


def as_pod_change(cluster: Cluster, old: KubeObject | None, new: KubeObject | None) -> PodChange | None:
    """None for a change to another kind."""
    if not isinstance(found := new or old, Pod):
        return None
    return PodChange(cluster, found.key, old if isinstance(old, Pod) else None, found if new else None)
