"""Finds the nodes that can all be removed together, and says what keeps each of the others."""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import partial

from berth.autoscaler.scale_down.blockers import ScaleDownBlockers, scale_down_policy
from berth.autoscaler.scale_down.quick_moves import QuickMoves
from berth.autoscaler.scale_down.result import ScaleDownPlan
from berth.autoscaler.scale_down.search import Search
from berth.autoscaler.scale_down.utilization import Utilization, Utilizations
from berth.cluster.state import Cluster
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.eviction_runs import eviction_runs, replaced_runs
from berth.disruption.policy import EvictionPolicy
from berth.disruption.reservations import Reservations
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_owned_by_autoscaler, is_virtual
from berth.nodegroups.group import Group
from berth.progress import Progress, silent
from berth.reason import Reason
from berth.scheduling.rough import ALWAYS_SCORED


def scale_down(
    cluster: Cluster,
    groups: list[Group],
    unsettled: Collection[str],
    needed: Mapping[str, Reason],
    now: datetime,
    threshold: float,
    first: Collection[str] = (),
    progress: Progress = silent,
    policy: EvictionPolicy | None = None,
) -> ScaleDownPlan:
    """Chooses the nodes to remove. It leaves their pods moved, so call it in a what-if to keep the cluster.

    `unsettled` nodes take no pods. `needed` ones stay, as do those whose utilization is above `threshold`. Those in
    `first` are tried first.

    Packing finds the nodes that can go, or where there are many, the sums of their requests do. Their pods are then
    placed as the scheduler would place them, which can strand room, and a node whose pods do not fit stays after all.
    """
    result, simulator = ScaleDownPlan(), DrainSimulator(cluster, policy or scale_down_policy(), now)
    runs = eviction_runs(cluster)
    replaced = list(replaced_runs(cluster, runs))
    blockers, utilizations = ScaleDownBlockers(simulator, runs), Utilizations(cluster, replaced)
    candidates = _candidates(blockers, utilizations, groups, needed, threshold, result)
    prices = {name: result.groups[name].price_of(cluster.all(Node)[name]) for name in candidates}
    priced = None not in prices.values()

    def most_wasteful_first(name: str) -> tuple[object, ...]:
        idle = (1 - candidates[name].share) * ((prices[name] or 0) if priced else 1)
        is_held, has_pods = is_owned_by_autoscaler(cluster.all(Node)[name]), bool(candidates[name].requests)
        return not is_held, has_pods, name not in first, -round(idle, 9), name

    # A virtual node would take any number of pods, and bill for each.
    unsettled = [*unsettled, *(name for name, node in cluster.all(Node).items() if is_virtual(node))]
    staying = {node.name for group in groups for node in group.staying}
    deleting = [node.name for group in groups for node in group.members if node.name not in staying]
    reserve = partial(simulator.reserve, deleting, closed=unsettled, to_judge=candidates)
    ordered = sorted(candidates, key=most_wasteful_first)
    search = Search(simulator, groups, result, progress)
    if len(ordered) > ALWAYS_SCORED:
        with cluster.what_if():
            untouched = reserve()
            by_sums = search.choose_by_sums(untouched, ordered, candidates)
        with cluster.what_if() as trial:
            reservations = reserve(closed=[*unsettled, *by_sums], exact=True)
            if not _stranded(untouched, reservations):
                search.remove_most(reservations, _quick_moves(simulator, replaced), ordered, by_sums, unsettled)
                trial.keep()
                return result
    with cluster.what_if():
        untouched = reserve()
        chosen = search.choose_by_packing(untouched, ordered)
    reservations = reserve(closed=[*unsettled, *chosen], exact=True)
    if stranded := _stranded(untouched, reservations):
        result.kept |= dict.fromkeys(chosen, stranded)
    else:
        search.remove_each(reservations, chosen)
    return result


def _quick_moves(simulator: DrainSimulator, replaced: list[list[Pod]]) -> QuickMoves:
    start_first = simulator.start_first
    return QuickMoves(
        simulator.cluster, (run for run in replaced if not (start_first.in_use and any(map(start_first.applies, run))))
    )


def _stranded(before: Reservations, after: Reservations) -> list[Reason]:
    """Why a pod that is already on the move lacks room, if it had some before more nodes were closed."""
    return after.reserved.unplaced[:1] if len(after.reserved.unplaced) > len(before.reserved.unplaced) else []


def _candidates(
    blockers: ScaleDownBlockers,
    utilizations: Utilizations,
    groups: list[Group],
    needed: Mapping[str, Reason],
    threshold: float,
    result: ScaleDownPlan,
) -> dict[str, Utilization]:
    """The utilization of each node that can go if its pods fit elsewhere. Enters the others in the result."""
    nodes, of_group, candidates = blockers.cluster.all(Node), {}, {}
    for group in sorted(groups, key=lambda group: group.provided is None):
        reason = blockers.of_group(group)
        for node in group.staying:
            # A node in two groups belongs to the one that made it.
            if result.groups.setdefault(node.name, group) is group and reason:
                of_group[node.name] = reason
    for name, group in sorted(result.groups.items()):
        node, own, utilization = nodes[name], group.options.removable_below, utilizations.of(name)
        reasons = [found[name] for found in (of_group, needed) if name in found] + list(blockers.of_node(node))
        if not is_owned_by_autoscaler(node):
            reasons += blockers.budgets_on(node)
            if utilization.share > (threshold if own is None else own):
                reasons.append(Reason("node-busy", f"it is {utilization.share:.0%} full", node.ref))
        if node.is_unready and name not in group.boot_timed_out:
            reasons.append(Reason("node-not-ready", "it is not ready, so it cannot be drained", node.ref))
        if reasons:
            result.kept[name] = reasons
        else:
            candidates[name] = utilization
    for name, reason in blockers.upgrade_destinations(list(candidates)).items():
        result.kept[name] = [reason]
        del candidates[name]
    return candidates
