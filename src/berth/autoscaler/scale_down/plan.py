"""Which nodes can go, all together, and what keeps each of the others."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from berth.autoscaler.scale_down.blockers import ScaleDownBlockers
from berth.cluster.index.arrays import Mask
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.state import Cluster
from berth.disruption.policy import must_leave
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_held_by_autoscaler
from berth.nodegroups.group import Group
from berth.progress import Progress, silent
from berth.reason import Reason
from berth.scheduling.choice import best_row
from berth.scheduling.engine import evaluate
from berth.scheduling.plugins.node_resources import Scoring


@dataclass(frozen=True)
class ScaleDownRules:
    scoring: Scoring = Scoring.SPREAD  # that of the scheduler which will place the evicted pods
    below: float = 1  # a node that is fuller than this stays


@dataclass
class ScaleDownPlan:
    going: dict[str, dict[str, str]] = field(default_factory=dict)  # by node, where each of its pods goes
    kept: dict[str, list[Reason]] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)  # of the nodes in either


def scale_down(
    cluster: Cluster,
    groups: list[Group],
    unsettled: Collection[str],
    needed: Mapping[str, Reason],
    now: datetime,
    rules: ScaleDownRules,
    first: Collection[str] = (),
    progress: Progress = silent,
) -> ScaleDownPlan:
    """`unsettled` nodes take no pods, `needed` ones stay, and `first` are tried first. Leaves the cluster as it is.

    Packing finds the nodes that can go. Their pods are then placed again as the scheduler would place them, which
    can strand room, and a node whose pods no longer fit stays after all.
    """
    result = ScaleDownPlan()
    candidates = _candidates(cluster, groups, needed, now, rules, result)
    priced = all(result.groups[name].spec.price_per_hour is not None for name in candidates)

    def most_wasteful_first(name: str) -> tuple[object, ...]:
        node, info, group = cluster.all(Node)[name], cluster.nodes.infos[name], result.groups[name]
        idle = (1 - _fullness(cluster, info)) * ((group.spec.price_per_hour or 0) if priced else 1)
        return not is_held_by_autoscaler(node), bool(_movable(cluster, info)), name not in first, -round(idle, 9), name

    staying = {node.name for group in groups for node in group.staying}
    leaving = (node.name for group in groups for node in group.members if node.name not in staying)
    down = (name for name, node in cluster.all(Node).items() if node.is_unready or node.metadata.deletion_timestamp)
    closed = cluster.nodes.named(*unsettled, *leaving, *down)
    chosen = _pack(cluster, groups, sorted(candidates, key=most_wasteful_first), closed.copy(), result, progress)
    closed |= cluster.nodes.named(*chosen)
    with cluster.what_if():
        for name in chosen:
            moves = _move_pods(cluster, name, closed, rules.scoring)
            if isinstance(moves, Reason):
                result.kept[name] = [moves]
            else:
                result.going[name] = moves
    return result


def _candidates(
    cluster: Cluster,
    groups: list[Group],
    needed: Mapping[str, Reason],
    now: datetime,
    rules: ScaleDownRules,
    result: ScaleDownPlan,
) -> list[str]:
    blockers, held = ScaleDownBlockers(cluster, now), {}
    for group in sorted(groups, key=lambda group: group.pool is None):
        reason = blockers.of_group(group)
        for node in group.staying:
            # A node in two groups is the one's that made it.
            if result.groups.setdefault(node.name, group) is group and reason:
                held[node.name] = reason
    for name, group in sorted(result.groups.items()):
        node, own = cluster.all(Node)[name], group.options.removable_below
        reasons = [found[name] for found in (held, needed) if name in found] + list(blockers.of_node(node))
        if not is_held_by_autoscaler(node):
            reasons += blockers.budgets_on(node)
            if (share := _fullness(cluster, cluster.nodes.infos[name])) > (rules.below if own is None else own):
                reasons.append(Reason("node-busy", f"it is {share:.0%} full", node.ref))
        if node.is_unready and name not in group.given_up:
            reasons.append(Reason("node-not-ready", "it is not ready, so it cannot be drained", node.ref))
        if reasons:
            result.kept[name] = reasons
    return [name for name in result.groups if name not in result.kept]


def _pack(
    cluster: Cluster,
    groups: list[Group],
    candidates: list[str],
    closed: Mask,
    result: ScaleDownPlan,
    progress: Progress,
) -> list[str]:
    chosen, left = [], Counter({group: len(group.staying) for group in groups})
    names = {group: {node.name for node in group.staying} for group in groups}
    with cluster.what_if():
        for done, name in enumerate(candidates):
            progress("Looking for nodes to remove", done, len(candidates))
            own, row = [group for group in groups if name in names[group]], cluster.nodes.infos[name].row
            if least := next((group for group in own if left[group] <= group.spec.min_size), None):
                message = f"group {least.name} is at its minimum size of {least.spec.min_size}"
                result.kept[name] = [Reason("group-at-min-size", message, least.ref)]
                continue
            was_closed, closed[row] = closed[row], True
            outcome = _move_pods(cluster, name, closed, Scoring.PACK)
            if isinstance(outcome, Reason):
                result.kept[name], closed[row] = [outcome], was_closed
            else:
                chosen.append(name)
                left.subtract(own)
    return chosen


def _move_pods(cluster: Cluster, node: str, closed: Mask, scoring: Scoring) -> dict[str, str] | Reason:
    """Moves all of them, or none. They leave first, so that pods which share a disk can follow each other."""
    moves, pods = {}, _movable(cluster, cluster.nodes.infos[node])
    with cluster.what_if() as trial:
        for pod in pods:
            cluster.delete(Pod, pod.key)
        for pod in sorted(pods, key=lambda pod: (-pod.shape.scored_cpu, -pod.shape.scored_memory, pod.key)):
            fit = evaluate(cluster, replace(pod, node_name=""))
            fit.feasible = fit.feasible & ~closed
            if (row := best_row(fit, scoring)) is None:
                causes = ", ".join(dict.fromkeys(reason.message for reason in fit.summary()))
                message = f"pod {pod.key} fits on no node that stays{f': {causes}' if causes else ''}"
                return Reason("no-room", message, pod.ref)
            moves[pod.key] = cluster.nodes.at(row).name
            cluster.upsert(replace(pod, node_name=moves[pod.key]))
        trial.keep()
    return moves


def _movable(cluster: Cluster, info: NodeInfo) -> list[Pod]:
    """Those that need a place elsewhere. Any other terminating pod has been replaced already."""
    return [
        pod
        for pod in info.pods.values()
        if pod.metadata.controller and must_leave(cluster, pod) and (not pod.terminating or pod.keeps_its_name)
    ]


def _fullness(cluster: Cluster, info: NodeInfo) -> float:
    """Of whatever it has least of, attach slots included. Pods that every node runs do not count."""
    asked: Counter[str] = Counter()
    for pod in _movable(cluster, info):
        asked.update(pod.shape.requests)
    shares = [amount / info.allocatable[name] for name, amount in asked.items() if info.allocatable.get(name)]
    limits = (info.attach_limits or {}).items()
    shares += [info.slots[driver].taken / limit for driver, limit in limits if limit and driver in info.slots]
    return min(max(shares, default=0), 1)
