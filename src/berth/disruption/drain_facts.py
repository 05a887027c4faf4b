"""What a drain needs to know of a pod and its replicas alike, worked out once for all of them.

No fact depends on a pod's name, node or status. The cluster forgets them when a workload or a budget changes.
"""

from dataclasses import dataclass

from berth.cluster.admission.workloads.replacement import owner_wants_another
from berth.cluster.operators.operator import Operator
from berth.cluster.owners import controller_of, owner_ref, replica_owner_ref
from berth.cluster.released_pods import RELEASED
from berth.cluster.state import Cluster
from berth.disruption.placeholders import is_placeholder
from berth.kube.objects.node import CORDON, untolerated
from berth.kube.objects.pod import DAEMONSET_POD, MIRROR, Pod
from berth.kube.objects.workloads import DaemonSet, Workload
from berth.kube.well_known import DO_NOT_DISRUPT, SAFE_TO_EVICT

PROTECTIONS = {
    SAFE_TO_EVICT: ("false", "on-completion"),
    DO_NOT_DISRUPT: ("true",),
    "karpenter.sh/do-not-evict": ("true",),
}
"""The annotations that keep a pod from being evicted, with the values that do."""

FACT_ANNOTATIONS = (MIRROR, DAEMONSET_POD, RELEASED, *PROTECTIONS)
_SPARE_ENTRIES = 1024  # beyond one for each pod; a process that never ends sees ever new replicas


@dataclass(slots=True, weakref_slot=True, eq=False)
class DrainFacts:
    """Compared by identity, so that it is a cheap cache key."""

    sample: tuple[object, ...]  # what they were worked out from, besides the shape
    budgets: tuple[str, ...]  # the keys of those that select the pod
    must_leave: bool  # as with kubectl drain, static pods and DaemonSets' pods stay
    is_bare: bool  # no controller would create it again on another node
    may_be_protected: bool  # it has one of the annotations of PROTECTIONS, with any value
    is_placeholder: bool
    is_always_replaced: bool  # if not, its name may decide: ask `is_replaced`
    keeps_its_name: bool
    ignores_cordons: bool  # its replacement could come back to a cordoned node
    operator: Operator | None
    controller: Workload | None
    owner: str | None  # its topmost owner, as `Kind/namespace/name`
    workload: str  # the one that keeps it running; empty for a Job's pod, a placeholder, or a pod bound to its node

    def is_sure_to_replace(self, pod: Pod) -> bool:
        """A quick check, which is true only where `is_replaced` is."""
        return self.is_always_replaced and not pod.terminating


def facts_of(cluster: Cluster, pod: Pod) -> DrainFacts:
    """Looks first at the facts of the first pod that had this shape, which is quicker than building the full key."""
    meta, known = pod.metadata, cluster.known_of_replicas
    sample = meta.labels, meta.owner_references, meta.annotations, meta.namespace, not pod.volumes
    facts: DrainFacts | None = known.get(pod.shape)
    if facts is not None and facts.sample == sample:
        return facts
    # Replicas may differ in annotations that say nothing here, and workloads may have the same shape.
    owner = (found.api_version, found.kind, found.name) if (found := meta.controller) else None
    annotations = tuple(map(meta.annotations.get, FACT_ANNOTATIONS))
    key = pod.shape, tuple(meta.labels.items()), owner, annotations, meta.namespace, not pod.volumes
    if (facts := known.get(key)) is None:
        if len(known) > 2 * len(cluster.all(Pod)) + _SPARE_ENTRIES:
            known.clear()
        facts = known[key] = _work_out(cluster, pod, sample)
        known.setdefault(pod.shape, facts)
    return facts


def _work_out(cluster: Cluster, pod: Pod, sample: tuple[object, ...]) -> DrainFacts:
    meta, spec, reference = pod.metadata, pod.shape.spec, pod.metadata.controller
    controller, operator = controller_of(cluster, pod), cluster.operators.of(pod)
    is_bound_to_node, holds_room = bool(operator and operator.bound_to_node), is_placeholder(cluster, pod)
    could_return = not untolerated([CORDON], spec.tolerations) or (
        controller and controller.spec.template.spec.node_name
    )
    is_temporary = spec.restart_policy in ("Never", "OnFailure") or holds_room or is_bound_to_node
    is_kept_running = reference and reference.kind not in ("DaemonSet", "Job", "Node") and not is_temporary
    return DrainFacts(
        sample,
        budgets=tuple(sorted(cluster.budgets.matching(meta.namespace, meta.labels))),
        must_leave=MIRROR not in meta.annotations and (not pod.is_daemon or _is_orphaned_daemon(cluster, pod)),
        is_bare=reference is None or pod.is_daemon,
        may_be_protected=not PROTECTIONS.keys().isdisjoint(meta.annotations),
        is_placeholder=holds_room,
        is_always_replaced=not pod.keeps_its_name and owner_wants_another(cluster, controller, pod),
        keeps_its_name=pod.keeps_its_name,
        ignores_cordons=bool(could_return) and not is_bound_to_node,
        operator=operator,
        controller=controller,
        owner=owner_ref(cluster, pod),
        workload=(replica_owner_ref(cluster, pod) or "") if is_kept_running else "",
    )


def _is_orphaned_daemon(cluster: Cluster, pod: Pod) -> bool:
    """A dump with no DaemonSets at all has left them out, so its pods are not taken for orphans."""
    known, owner = cluster.all(DaemonSet), pod.metadata.controller
    if not (known and owner and (owner.api_version, owner.kind) == ("apps/v1", "DaemonSet")):
        return False
    return f"{pod.metadata.namespace}/{owner.name}" not in known
