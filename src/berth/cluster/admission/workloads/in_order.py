"""An OrderedReady StatefulSet creates no pod while one with a lower ordinal is missing, unready or terminating."""

from collections.abc import Iterable, Iterator

from berth.cluster.admission.workloads.members import members
from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import StatefulSet
from berth.reason import Reason, counted


def ordered_set_of(cluster: Cluster, pod: Pod) -> StatefulSet | None:
    """The pod's StatefulSet, if that creates its pods in order."""
    owner = controller_of(cluster, pod) if pod.keeps_its_name else None
    return owner if isinstance(owner, StatefulSet) and owner.spec.pod_management_policy != "Parallel" else None


def earlier_pods(cluster: Cluster, pod: Pod, nearest_first: bool = False) -> Iterator[str]:
    """The keys of the pods that must be ready before this one is created. They may not exist."""
    if owner := ordered_set_of(cluster, pod):
        prefix, own, step = f"{owner.key}-", _ordinal(pod), -1 if nearest_first else 1
        for ordinals in list(owner.spec.ordinal_ranges())[::step]:
            for ordinal in range(ordinals.start, min(ordinals.stop, own))[::step]:
                yield f"{prefix}{ordinal}"


def held_back_by(cluster: Cluster, stuck: Iterable[Pod]) -> Iterator[Reason]:
    """One warning for each OrderedReady StatefulSet that has pods to create after one that gets no node."""
    first: dict[str, tuple[StatefulSet, Pod]] = {}
    for pod in sorted((pod for pod in stuck if pod.keeps_its_name), key=_ordinal):
        if owner := ordered_set_of(cluster, pod):
            first.setdefault(owner.ref, (owner, pod))
    for ref, (owner, pod) in sorted(first.items()):
        new = (each for each in members(cluster, owner) if not (each.admitted or each.phase))
        if later := sum(_ordinal(each) > _ordinal(pod) for each in new):
            message = (
                f"{ref} creates its pods in order, and {pod.name} has no node."
                f" The plan counts {counted(later, 'later pod')} that will not exist until it is ready."
            )
            yield Reason("pods-created-in-order", message, ref, f"Find a node for {pod.name} first.")


def _ordinal(pod: Pod) -> int:
    ending = pod.name.rpartition("-")[2]
    return int(ending) if ending.isdecimal() and len(ending) <= 10 else -1
