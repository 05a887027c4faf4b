"""The pod that a controller creates when one of its pods is evicted or deleted."""

from typing import NamedTuple

from msgspec.structs import replace

from berth.cluster.admission.claims import delete_ephemeral_claims
from berth.cluster.admission.workloads.factory import ensure_ephemeral_claims
from berth.cluster.owners import controller_of
from berth.cluster.released_pods import release_of
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.resource_claims import OwnClaims
from berth.kube.objects.workloads import Job, StatefulSet, Workload

_NONE_YET = OwnClaims(is_replacement=True)


class Replacement(NamedTuple):
    pod: Pod  # unbound, and under the old pod's name
    waits_for_end: bool  # it is created only once the old pod is gone, not when that starts to terminate


def replacement_for(cluster: Cluster, pod: Pod) -> Replacement | None:
    """The replacement that is still to be created if the pod goes. None if there will be none, or it exists already.

    Its spec is the old pod's, which has what admission added to the template. Only nodeName comes from the template,
    because a bound pod does not show who set it.
    """
    owner = controller_of(cluster, pod)
    return as_replaced(pod, owner) if _is_replaced_by(cluster, owner, pod) else None


def as_replaced(pod: Pod, owner: Workload | None) -> Replacement:
    """What `replacement_for` gives for a pod that is known to be replaced, and that has this controller."""
    fresh = replace(
        pod,
        metadata=replace(pod.metadata, deletion_timestamp=None) if pod.terminating else pod.metadata,
        node_name="",
        requested_node=owner.spec.template.spec.node_name if owner else "",
        phase="Pending",
        ready=False,
        started=False,
        own_claims=_NONE_YET if pod.own_claims or pod.shape.spec.resource_claims else None,
    )
    return Replacement(fresh, _waits_for_end(owner, pod))


def is_replaced(cluster: Cluster, pod: Pod) -> bool:
    """Whether `replacement_for` gives a pod."""
    return _is_replaced_by(cluster, controller_of(cluster, pod), pod)


def renew_ephemeral_claims(cluster: Cluster, replacement: Pod) -> None:
    """Gives a replacement new generic ephemeral claims. Those of an old pod of the same name are deleted with it."""
    delete_ephemeral_claims(cluster, replacement)
    ensure_ephemeral_claims(cluster, replacement)


def owner_wants_another(cluster: Cluster, owner: Workload | None, pod: Pod) -> bool:
    """Whether the pod's controller creates another for it, or already has."""
    if pod.metadata.controller is None or pod.is_daemon or (owner and not _still_wants(owner, pod)):
        return False
    return not (cluster.operators.is_bound_to_node(pod) or release_of(pod))


def _is_replaced_by(cluster: Cluster, owner: Workload | None, pod: Pod) -> bool:
    return (not pod.terminating or _waits_for_end(owner, pod)) and owner_wants_another(cluster, owner, pod)


def _waits_for_end(owner: Workload | None, pod: Pod) -> bool:
    return pod.keeps_its_name or (isinstance(owner, Job) and owner.spec.pod_replacement_policy == "Failed")


def _still_wants(owner: Workload, pod: Pod) -> bool:
    if owner.metadata.deletion_timestamp:
        return False
    if isinstance(owner, StatefulSet) and (ordinal := pod.name.removeprefix(f"{owner.name}-")).isdecimal():
        return any(int(ordinal) in ordinals for ordinals in owner.spec.ordinal_ranges())
    return True
