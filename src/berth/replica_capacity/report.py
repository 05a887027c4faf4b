"""Puts the answer together: pending pods go first, and then each workload is counted alone."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from berth.autoscaler.plan import make_plan
from berth.cluster.admission.pods import PodAdmission
from berth.cluster.admission.workloads.factory import prototype
from berth.cluster.admission.workloads.members import members
from berth.cluster.autoscalers import autoscaler_of
from berth.cluster.devices.bound_pods import with_new_devices
from berth.cluster.index.quota_ledger import is_charged
from berth.cluster.state import Cluster
from berth.disruption.node_loss import OUT_OF_SERVICE_FIX, create_replacements
from berth.disruption.placeholders import EXPENDABLE_BELOW, is_expendable, is_placeholder
from berth.disruption.unreachable import unreachable_warnings
from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import OtherWorkload, Scalable, StatefulSet
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import Group, find_groups
from berth.nodegroups.template import Template, Wanted, usable_templates
from berth.nodegroups.upcoming import add_upcoming_nodes
from berth.progress import Progress, silent
from berth.reason import Reason, counted, some_of
from berth.replica_capacity.autoscaler_max import reach_of
from berth.replica_capacity.count import Count, count_replicas
from berth.replica_capacity.growth import Growth
from berth.replica_capacity.limited_by import why_not_placed
from berth.replica_capacity.names import find_workloads
from berth.replica_capacity.new_replicas import NewReplicas
from berth.replica_capacity.result import CapacityReport, WorkloadCapacity
from berth.scheduling.batch import schedule_pending
from berth.scheduling.copy_limits import NO_LIMIT
from berth.scheduling.engine import evaluate
from berth.scheduling.preemption import awaits_victims

_MOST_ON_A_NODE = 250  # pods
_ALONE = Reason(
    "counted-alone", "Each workload is counted alone. They share the same room, so the counts do not add up."
)
_NO_PREEMPTION = Reason("preemption-not-counted", "Room that preemption would make is not counted.")
_BY_ORDER = Reason("depends-on-order", "The count depends on which nodes are chosen, so the real one may differ.")
_NO_GROUP = Reason("no-node-group", "no node group is known", fix="If nodes can be added, declare a NodeGroup.")
_EXPENDABLE = Reason("pod-expendable", f"no node is added for a pod whose priority is below {EXPENDABLE_BELOW}")


def count_capacity(
    cluster: Cluster,
    now: datetime,
    written: Sequence[str] = (),
    namespace: str | None = None,
    progress: Progress = silent,
) -> CapacityReport:
    """Counts for the named workloads, or for all that have an autoscaler. Leaves the cluster as it was.

    Raises InputError for a name that is no scalable workload's.
    """
    workloads, admission = find_workloads(cluster, written, namespace), PodAdmission(cluster)
    with cluster.what_if():
        warnings = unreachable_warnings(cluster)
        assumptions = [_ALONE, _NO_PREEMPTION, *_place_pending(cluster, progress)]
        counts, results = [], []
        for done, workload in enumerate(workloads):
            progress("Counting replicas", done, len(workloads))
            counts.append(count := _count(cluster, admission, workload))
            results.append(_without_scale_up(cluster, admission, workload, count))
        groups = find_groups(cluster, warnings, now)
        templates = usable_templates(cluster, groups, now, warnings, Wanted(cluster))
        builder = NodeBuilder(cluster, templates)
        if cluster.pending and templates:
            make_plan(cluster, now, progress=progress, groups=groups, can_add=_has_maximum, with_mix=False)
        if add_upcoming_nodes(cluster, builder, templates, now) and cluster.pending:
            schedule_pending(cluster)
        for done, (workload, count, result) in enumerate(zip(workloads, counts, results, strict=True)):
            progress("Counting on new nodes", done, len(workloads))
            own = _templates_for(cluster, workload, groups, templates, now)
            builder.learn(own)
            growth = Growth(cluster, builder, own) if groups else None
            _add_scale_up(cluster, admission, workload, count, result, growth)
            warnings += _warnings(workload, result)
    warnings += admission.sidecars.warnings()
    return CapacityReport(workloads=results, assumptions=assumptions, warnings=list(dict.fromkeys(warnings)))


def _templates_for(
    cluster: Cluster, workload: Scalable, groups: list[Group], templates: list[Template], now: datetime
) -> list[Template]:
    """The templates, with those of NodePools chosen for many replicas of the workload."""
    pools = [group for group in groups if group.scales_itself]
    if not (pools and workload.spec.template.spec.containers):
        return templates
    try:
        with cluster.what_if():
            pod = NewReplicas(cluster, PodAdmission(cluster), workload).create().pod
    except ValueError:  # counting reports it
        return templates
    chosen = usable_templates(cluster, pools, now, [], Wanted(cluster, [pod] * _MOST_ON_A_NODE, few=True))
    return [each for each in templates if not each.group.scales_itself] + [each for each in chosen if each.is_available]


def _has_maximum(template: Template) -> bool:
    return template.group.is_bounded


def _place_pending(cluster: Cluster, progress: Progress) -> Iterator[Reason]:
    """Places the pending pods, and then the replacements of their victims. A nominated pod keeps its node's room."""
    placed: list[str] = []
    while cluster.pending:
        schedule = schedule_pending(cluster, progress)
        placed += schedule.placed
        if not create_replacements(cluster, [pod for each in schedule.evictions.values() for pod in each.victims]):
            break
    for pod in [pod for pod in cluster.pending.values() if pod.nominated_node in cluster.nodes.infos]:
        if awaits_victims(evaluate(cluster, pod)):
            cluster.upsert(with_new_devices(cluster, replace(pod, node_name=pod.nominated_node, nominated_node="")))
    if placed:
        message = (
            f"First, {counted(len(placed), 'pending pod')} got the nodes that `berth plan` gives. "
            "The counts can differ if the scheduler chooses others."
        )
        yield Reason("pending-placed-first", message)


def _unplaced(cluster: Cluster, workload: Scalable) -> list[Pod]:
    return sorted((pod for pod in members(cluster, workload) if pod.key in cluster.pending), key=lambda pod: pod.key)


def _on_unreachable_node(cluster: Cluster, workload: Scalable) -> Pod | None:
    pods = (pod for pod in members(cluster, workload) if not pod.finished)
    return next((pod for pod in pods if (node := cluster.get(Node, pod.node_name)) and node.is_unreachable), None)


def _count(cluster: Cluster, admission: PodAdmission, workload: Scalable, growth: Growth | None = None) -> Count:
    autoscaler, stuck = autoscaler_of(cluster, workload), _unplaced(cluster, workload)
    wanted = autoscaler.maximum - workload.spec.replicas if autoscaler and autoscaler.maximum < NO_LIMIT - 1 else 0
    try:
        count = count_replicas(cluster, admission, workload, wanted + sum(not is_charged(pod) for pod in stuck), growth)
    except ValueError as error:  # a manifest's template is checked only when a pod is made from it
        raise InputError(f"{workload.ref}: {error}") from None
    in_order = isinstance(workload, StatefulSet) and workload.spec.pod_management_policy != "Parallel"
    if count.replicas and in_order and (dead := _on_unreachable_node(cluster, workload)):
        message = f"pods are created in order, and {dead.name} is on unreachable node {dead.node_name}"
        return Count(0, Reason("waits-for-dead-node", message, dead.ref, OUT_OF_SERVICE_FIX))
    if not (count.replicas and in_order and stuck):
        return count
    if growth:
        with cluster.what_if():
            growth.add_node(stuck[0])  # to learn which groups would help that pod
        growth.added.clear()
    why = why_not_placed(evaluate(cluster, stuck[0]))
    message = f"pods are created in order, and {stuck[0].name} has no node: {why.message}"
    return Count(0, Reason("pods-created-in-order", message, stuck[0].ref, f"See `berth explain {stuck[0].key}`."))


def _without_scale_up(cluster: Cluster, admission: PodAdmission, workload: Scalable, count: Count) -> WorkloadCapacity:
    result = WorkloadCapacity(
        object=workload.ref,
        replicas=int(workload.spec.replicas),
        unplaced=0 if count.replicas is None else len(_unplaced(cluster, workload)),
        more=count.replicas,
        more_with_scale_up=count.replicas,
        limited_by=count.reason,
        limited_by_with_scale_up=count.reason,
        depends_on_order=count.depends_on_order,
    )
    if count.without_quota is not None:
        message = f"Without the quota, the nodes that exist would take {count.without_quota:,} more."
        result.notes.append(Reason("more-without-quota", message))
    if count.replicas is not None and count.with_preemption > count.replicas:
        result.more_with_preemption = count.with_preemption
        result.notes.append(_preemption_note(cluster, prototype(admission, workload, {}), count.with_preemption))
    return result


def _preemption_note(cluster: Cluster, pod: Pod, replicas: int) -> Reason:
    lower = (
        each for each in cluster.all(Pod).values() if each.occupies_node and each.shape.priority < pod.shape.priority
    )
    victims = "placeholders" if all(is_placeholder(cluster, each) for each in lower) else "pods of a lower priority"
    return Reason(
        "more-with-preemption", f"By preempting {victims}, {replicas:,} more would fit on the nodes that exist."
    )


def _add_scale_up(
    cluster: Cluster,
    admission: PodAdmission,
    workload: Scalable,
    count: Count,
    result: WorkloadCapacity,
    growth: Growth | None,
) -> None:
    """Completes the result. `count` is that without scale-up, and `growth` is None if there is no node group."""
    if count.replicas is not None and not count.is_by_quota and count.reason.code != "waits-for-dead-node":
        if growth is None:
            result.more_with_scale_up, result.limited_by_with_scale_up = None, _NO_GROUP
        elif is_expendable(prototype(admission, workload, {})):
            result.limited_by_with_scale_up = _EXPENDABLE
        else:
            count = _count(cluster, admission, workload, growth)
            _record(result, count, growth)
    if result.depends_on_order:
        result.notes.append(_BY_ORDER)
    if autoscaler := autoscaler_of(cluster, workload):
        result.autoscaler = reach_of(autoscaler, result, _unplaced(cluster, workload), count.quota)


def _record(result: WorkloadCapacity, count: Count, growth: Growth) -> None:
    # Replicas that fit now would not wait for the nodes of other pods, which can skew a spread.
    result.more_with_scale_up = max(count.replicas or 0, result.more or 0)
    result.limited_by_with_scale_up, result.new_nodes = count.reason, dict(sorted(growth.added.items()))
    result.depends_on_order |= count.depends_on_order
    if count.is_by_quota:
        return
    if growth.unknown:
        result.scale_up_is_lower_bound, result.limited_by_with_scale_up = True, _joined(growth.unknown)
        if not growth.has_known_group:
            result.more_with_scale_up = None
    elif growth.at_limit:
        result.limited_by_with_scale_up = replace(growth.at_limit, detail=count.reason.message)


def _joined(unknown: list[Reason]) -> Reason:
    first = unknown[0]
    names = [(each.object or "").partition("/")[2] for each in unknown if each.code == first.code]
    if first.code != "group-max-size-unknown" or len(names) == 1:
        return first
    fix = f"Add a NodeGroup with spec.maxSize for each of {some_of(names)}."
    return replace(first, message=f"groups {some_of(names)} have no known maximum size", fix=fix, names=tuple(names))


def _warnings(workload: Scalable, result: WorkloadCapacity) -> Iterator[Reason]:
    if isinstance(workload, OtherWorkload):
        message = f"Berth does not know the kind of {workload.ref}, and takes its new pods to be like spec.template."
        yield Reason("workload-assumed", message, workload.ref)
    if result.more is None:
        message = f"Berth cannot count replicas of {workload.ref}: {result.limited_by.message}."
        yield Reason("capacity-unknown", message, workload.ref)
