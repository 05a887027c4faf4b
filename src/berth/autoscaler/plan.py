"""Makes the plan of `berth plan`: where each pending pod goes, which nodes to add, and why any pod stays pending."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from berth.autoscaler.fargate import leave_to_fargate
from berth.autoscaler.price_notes import price_notes
from berth.autoscaler.result import Kept, NewNode, NotCreated, Pending, Placement, Plan, Preemption, ScaleDown, ScaleUp
from berth.autoscaler.scale_down.blockers import scale_down_policy
from berth.autoscaler.scale_down.karpenter import empty_nodes_of_pools, kept_by_karpenter, removal_warnings
from berth.autoscaler.scale_down.needed import needed_by, unsettled_in
from berth.autoscaler.scale_down.plan import scale_down
from berth.autoscaler.scale_down.result import ScaleDownPlan
from berth.autoscaler.scale_up.caps import ClusterCaps
from berth.autoscaler.scale_up.gangs import with_whole_gangs
from berth.autoscaler.scale_up.plan import scale_up
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.cluster.admission.quotas import NOT_CREATED_CODES
from berth.cluster.admission.workloads.in_order import held_back_by
from berth.cluster.owners import owner_ref
from berth.cluster.scheduler_config import Scoring
from berth.cluster.state import Cluster
from berth.kube.objects.node import INSTANCE_TYPE, ZONE, Node
from berth.kube.objects.node_group import NodeGroup
from berth.kube.objects.pod import Pod
from berth.nodegroups.group import Group, find_groups
from berth.nodegroups.offering import CAPACITY_TYPE
from berth.nodegroups.template import Template, Wanted, usable_templates
from berth.nodegroups.upcoming import booting_nodes
from berth.progress import Progress, silent
from berth.reason import Reason, some_of
from berth.scheduling.batch import Schedule, schedule_pending
from berth.scheduling.engine import describe, evaluate
from berth.scheduling.framework import NO_NODES
from berth.scheduling.plugins.gang_scheduling import DOES_NOT_FIT, gang_of
from berth.scheduling.preemption import awaits_victims
from berth.scheduling.queue_sort import queue_key
from berth.scheduling.registry import profile_of
from berth.scheduling.replica_series import ByReplicas


def make_plan(
    cluster: Cluster,
    now: datetime,
    scoring: Scoring | None = None,
    grow: bool = True,
    progress: Progress = silent,
    caps: ClusterCaps | None = None,
    groups: list[Group] | None = None,
    shrink_below: float | None = None,
    delete_empty_dir: bool = False,
    start_first: bool = False,
    can_add: Callable[[Template], bool] | None = None,
    schedule: Schedule | None = None,
    with_mix: bool = True,
    is_last_use: bool = False,
) -> Plan:
    """Plans placements and scale-ups, and applies them to the cluster. Call it in a what-if to keep the cluster.

    Scale-down is planned only with `shrink_below`, the utilization above which a node stays. `can_add` narrows
    the nodes that groups can deliver. `schedule` is for a caller that has just run `schedule_pending` itself.
    Without `with_mix`, the plan has no `mix`, which saves finding a lower bound. With `is_last_use` nobody reads the
    cluster afterwards, which saves putting back the pods that scale-down has moved.
    """
    group_warnings: list[Reason] = []
    groups = find_groups(cluster, group_warnings, now) if groups is None else groups
    booting = (
        {}
        if shrink_below is None
        else booting_nodes(cluster, usable_templates(cluster, groups, now, [], Wanted(cluster)), now)
    )
    with cluster.scored_by(scoring):
        schedule = schedule or schedule_pending(cluster, progress=progress)
        plan = _place_and_grow(cluster, schedule, now, groups if grow else [], caps or {}, progress, can_add, with_mix)
        if shrink_below is not None:
            unsettled, needed = unsettled_in(plan, groups, booting), needed_by(cluster, plan, groups, booting)
            needed = kept_by_karpenter(cluster, groups, now) | needed
            policy, empty = scale_down_policy(delete_empty_dir, start_first), empty_nodes_of_pools(cluster)
            with cluster.what_if() as moves:
                removals = scale_down(cluster, groups, unsettled, needed, now, shrink_below, (), progress, policy)
                _add_removals(cluster, plan, removals)
                plan.warnings += removal_warnings(cluster, groups, removals.removable, empty, now)
                if is_last_use:  # the plan is complete by now, so it cannot depend on this
                    moves.keep()
    plan.warnings += group_warnings
    return plan


def _place_and_grow(
    cluster: Cluster,
    schedule: Schedule,
    now: datetime,
    groups: list[Group],
    caps: ClusterCaps,
    progress: Progress,
    can_add: Callable[[Template], bool] | None,
    with_mix: bool,
) -> Plan:
    with cluster.gangs.trial(cluster.gangs.pending):
        pending, unschedulable = _diagnose(cluster, schedule, progress)
    schedule.warnings += leave_to_fargate(cluster, pending)
    scale_up_plan = with_whole_gangs(
        cluster,
        unschedulable,
        lambda pods: scale_up(cluster, pods, groups, caps, now, progress, can_add, ScaleUpPlan(wants_mix=with_mix)),
    )
    placed = dict(schedule.placed)
    for key, reasons in scale_up_plan.reasons.items():
        # The node groups' reasons replace the general advice to add nodes.
        full = {NO_NODES, DOES_NOT_FIT, *profile_of(cluster, cluster.all(Pod)[key]).capacity_codes}
        own = [replace(each, fix=None) if each.code in full else each for each in pending[key].reasons]
        if reasons and reasons[0].code == own[0].code == DOES_NOT_FIT:  # the one that counts new nodes says more
            own, pending[key].message = [], reasons[0].message
        pending[key].reasons = own + reasons
    waiting_for_boot = _gangs_waiting_for_boot(cluster, scale_up_plan)
    for key, node in scale_up_plan.placed.items():
        if node in scale_up_plan.booting:
            # It is not a placement: nothing may be bound there yet, and the node may never report.
            fix = "Plan again once the node is ready and lists its CSI drivers and devices."
            _expect(pending[key], node, Reason("node-booting", f"waiting for node {node} to finish booting", None, fix))
        elif waiting_for_boot and (gang := gang_of(cluster, cluster.all(Pod)[key])) in waiting_for_boot:
            _expect(pending[key], node, Reason("node-booting", f"waiting for other nodes of PodGroup {gang} to boot"))
        else:
            del pending[key]
            placed[key] = node
    pods, scale_ups = cluster.all(Pod), _scale_ups(scale_up_plan)
    stuck = (pod for pod in unschedulable if pod.key not in scale_up_plan.placed)
    schedule.warnings += held_back_by(cluster, stuck)
    return Plan(
        placements=[Placement(key, node, owner_ref(cluster, pods[key])) for key, node in placed.items()],
        pending=list(pending.values()),
        not_created=_not_created(pending.values()),
        preemptions=[
            Preemption(key, eviction.node, [victim.key for victim in eviction.victims])
            for key, eviction in schedule.evictions.items()
        ],
        scale_up=scale_ups,
        added_cost_per_hour=_total_cost(cluster, scale_ups),
        price_notes=price_notes(
            cluster,
            (
                (each.group, each.labels, each.price_per_hour)
                for of in scale_up_plan.added.values()
                for each in of.values()
            ),
        ),
        mix=scale_up_plan.mix,
        warnings=schedule.warnings + _victims_warning(schedule) + scale_up_plan.warnings,
    )


def _gangs_waiting_for_boot(cluster: Cluster, scale_up_plan: ScaleUpPlan) -> set[str]:
    """The gangs that reach their minCount only with pods that are to go on booting nodes."""
    return {
        gang
        for gang, pods in cluster.gangs.placed.items()
        if sum(scale_up_plan.placed.get(key) not in scale_up_plan.booting for key in pods)
        < cluster.gangs.min_count(gang)
    }


def _add_removals(cluster: Cluster, plan: Plan, scale_down_plan: ScaleDownPlan) -> None:
    groups = scale_down_plan.groups
    plan.scale_down = [ScaleDown(node, groups[node].name, moves) for node, moves in scale_down_plan.removable.items()]
    plan.kept = [Kept(node, groups[node].name, reasons) for node, reasons in sorted(scale_down_plan.kept.items())]
    nodes = [(groups[name], cluster.all(Node)[name]) for name in scale_down_plan.removable]
    priced = [(group, node.metadata.labels, group.price_of(node)) for group, node in nodes]
    plan.saved_cost_per_hour = _sum_of_prices([price for _, _, price in priced])
    plan.price_notes = list(dict.fromkeys(plan.price_notes + price_notes(cluster, priced)))


class _Diagnosis(NamedTuple):
    message: str
    reasons: list[Reason]
    awaits_victims: bool
    is_about_nodes: bool  # the pod passes the pre-filters


def _diagnosis(cluster: Cluster, schedule: Schedule, pod: Pod) -> _Diagnosis:
    fit = evaluate(cluster, pod)
    message = describe(reasons := fit.summary(), len(cluster.nodes.names))
    if fit.feasible.any() and (short := schedule.short_gangs.get(pod.shape.pod_group)):
        reasons, message = [short], short.message
    reasons = reasons or [Reason(NO_NODES, message, fix="Add nodes or a NodeGroup to the input.")]
    return _Diagnosis(message, reasons, awaits_victims(fit), not fit.pre_filter_reason)


def _diagnose(cluster: Cluster, schedule: Schedule, progress: Progress) -> tuple[dict[str, Pending], list[Pod]]:
    """The reasons for each pod that is still pending, and those of the pods that a new node could help."""
    pending, unschedulable, known = {}, [], ByReplicas[_Diagnosis](cluster)
    for done, pod in enumerate(sorted(cluster.pending.values(), key=queue_key)):
        progress("Working out reasons", done, len(cluster.pending))
        found = known.get(pod) or known.put(pod, _diagnosis(cluster, schedule, pod))
        entry = pending[pod.key] = Pending(pod.key, owner_ref(cluster, pod), found.message, list(found.reasons))
        if found.awaits_victims:
            node = pod.nominated_node
            _expect(entry, node, Reason("awaiting-preemption", f"waiting for preempted pods to leave node {node}"))
        elif found.is_about_nodes:
            unschedulable.append(pod)
    return pending, unschedulable


def _not_created(pending: Iterable[Pending]) -> list[NotCreated]:
    by_workload: dict[str, NotCreated] = {}
    for entry in pending:
        if (reason := entry.reasons[0]).code in NOT_CREATED_CODES:
            workload = entry.owner or f"Pod/{entry.pod}"
            short = by_workload.setdefault(workload, NotCreated(workload, 0, []))
            short.count += 1
            if reason not in short.reasons:
                short.reasons.append(reason)
    return sorted(by_workload.values(), key=lambda short: (-short.count, short.object))


def _expect(entry: Pending, node: str, reason: Reason) -> None:
    entry.expected_node = node
    entry.reasons.append(replace(reason, object=f"Node/{node}"))


def _scale_ups(scale_up_plan: ScaleUpPlan) -> list[ScaleUp]:
    scale_ups = []
    for group, added in sorted(scale_up_plan.added.items(), key=lambda entry: entry[0].name):
        details = [
            NewNode(
                name,
                each.labels.get(ZONE),
                each.labels.get(INSTANCE_TYPE),
                dict(sorted(each.drivers.limits.items())),
                dict(sorted(each.drivers.sources.items())),
                each.labels.get(CAPACITY_TYPE),
            )
            for name, each in added.items()
        ]
        if added:
            cost = _sum_of_prices([each.price_per_hour for each in added.values()])
            by = group.provided.managed_by if group.provided and group.scales_itself else None
            scale_ups.append(
                ScaleUp(group.name, len(added), list(added), cost, details, scale_up_plan.limited_by.get(group), by)
            )
    return scale_ups


def _sum_of_prices(prices: list[float | None]) -> float | None:
    """The total price, or None if there are no prices or any is unknown."""
    return round(math.fsum(filter(None, prices)), 9) if prices and None not in prices else None


def _total_cost(cluster: Cluster, scale_ups: list[ScaleUp]) -> float | None:
    costs = [entry.cost_per_hour for entry in scale_ups if entry.cost_per_hour is not None]
    has_prices = any(group.spec.price_per_hour is not None for group in cluster.all(NodeGroup).values())
    return round(math.fsum(costs), 9) if (has_prices or costs) and len(costs) == len(scale_ups) else None


def _victims_warning(schedule: Schedule) -> list[Reason]:
    victims = [victim for eviction in schedule.evictions.values() for victim in eviction.victims]
    recreated = [victim.key for victim in victims if victim.metadata.controller and not victim.terminating]
    message = f"This plan reserves no capacity for the replacements of preempted pods: {some_of(recreated)}."
    fix = "Plan again after the preemptions."
    return [Reason("victims-will-return", message, fix=fix, names=tuple(recreated))] if recreated else []
