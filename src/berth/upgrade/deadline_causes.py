"""Says why an upgrade misses its deadline however many nodes go at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import accumulate

from berth.cluster.owners import owner_ref
from berth.cluster.state import Cluster
from berth.disruption.pdb import PdbTracker
from berth.kube.duration import format_duration
from berth.kube.objects.pod import Pod
from berth.reason import Reason, counted, some_of
from berth.upgrade.pools import CONTROL_PLANE, Pool
from berth.upgrade.result import Move, StrategyResult
from berth.upgrade.settings import Settings

_MOST_CAUSES = 5
Cause = tuple[float, Reason]  # with about the time that the upgrade would take for this cause alone


def blocked_nodes(names: list[str]) -> Reason:
    message = f"{counted(len(names), 'node')} cannot be drained: {some_of(names)}"
    return Reason(
        "deadline-blocked",
        message,
        fix="Mend the blockers first. --assume-fixed can do that in the plan, for most kinds.",
    )


def what_prevents(
    cluster: Cluster, settings: Settings, pools: list[Pool], best: StrategyResult, seconds: float
) -> list[Reason]:
    """The causes that each rule the deadline out, or else those that account for most of the quickest run."""
    if best.blocked:
        return [blocked_nodes([each.node for each in best.blocked])]
    causes = [*_of_settings(settings, pools, best), *_of_pods(cluster, settings, best.evictions)]
    causes.sort(key=lambda each: -each[0])
    reasons = [reason for time, reason in causes if time > seconds]
    if settings.times.node > seconds:
        message = f"one node takes {format_duration(settings.times.node)} to come back"
        return [Reason("deadline-node-time", message, fix="Allow more time, or correct --node-time.")]
    if not reasons and causes and causes[0][0] * 3 >= (best.seconds or 0) * 2:
        reasons = [reason for time, reason in causes if time * 3 >= (best.seconds or 0) * 2]
    message = (
        "the nodes wait for each other, since the others have too little room for their pods or share their budgets"
    )
    return reasons[:_MOST_CAUSES] or [
        Reason("deadline-room", message, fix="Add nodes first, or plan with --max-surge.")
    ]


def _of_settings(settings: Settings, pools: list[Pool], best: StrategyResult) -> Iterator[Cause]:
    safeguards, total, nodes = settings.safeguards, best.seconds or 0, len(best.steps)
    shortest = min((step.end - step.start for step in best.steps), default=0)
    if window := safeguards.window:
        minutes = range(0, math.ceil(min(total, 30 * 24 * 3600)), 60)
        if closed := 60 * sum(not window.is_open(settings.start + timedelta(seconds=each)) for each in minutes):
            message = f"the window is closed for {format_duration(closed)} of that time"
            yield (
                closed + shortest,
                Reason("deadline-window", message, fix="Widen --window, or start later with --now."),
            )
    if 0 < safeguards.canaries < nodes:
        message = f"the other nodes wait for the canaries, and then {format_duration(safeguards.soak)} more"
        yield safeguards.soak + 2 * shortest, Reason("deadline-cap", message, fix="Shorten --soak.")
    if (most := settings.max_total.of("", sum(len(pool.members) for pool in pools))) and most < nodes:
        message = f"--max-total lets {counted(most, 'node')} be out at a time"
        yield math.ceil(nodes / most) * shortest, Reason("deadline-cap", message, fix="Raise --max-total.")
    if len(own := [step for step in best.steps if step.pool == CONTROL_PLANE]) > 1:
        message = f"{len(own)} control-plane nodes go one at a time"
        yield sum(step.end - step.start for step in own), Reason("deadline-cap", message, fix="Upgrade them apart.")


def _of_pods(cluster: Cluster, settings: Settings, moves: list[Move]) -> Iterator[Cause]:
    pdbs, node_time = PdbTracker(cluster), settings.times.node
    by_limit: defaultdict[str, list[Move]] = defaultdict(list)
    graces = Counter[str]()
    for move in moves:
        if pod := cluster.get(Pod, move.pod):
            workload = owner_ref(cluster, pod) or pod.ref
            graces[workload] = max(graces[workload], pod.shape.grace_seconds)
            by_limit[next((f"PodDisruptionBudget/{key}" for key in pdbs.of(pod)), workload)].append(move)
    for workload, seconds in graces.most_common(_MOST_CAUSES):
        message = f"a pod of {workload} may take {format_duration(seconds)} to stop, before its node can be updated"
        fix = "Lower its terminationGracePeriodSeconds. If it stops sooner than that, so does the drain."
        if seconds >= node_time / 2:
            yield seconds + node_time, Reason("deadline-grace-period", message, workload, fix)
    for ref, own in by_limit.items():
        if cause := _of_rounds(ref, own, node_time):
            yield cause


def _of_rounds(ref: str, moves: list[Move], node_time: float) -> Cause | None:
    """The time for the evictions under a budget, or of a workload with none, at the most that were down at once."""
    spans = [(move.at, move.ready_at) for move in moves if move.ready_at is not None and move.ready_at > move.at]
    changes = sorted([(begins, 1) for begins, _ in spans] + [(ends, -1) for _, ends in spans])
    most = max(accumulate(change for _, change in changes), default=0)
    if not 0 < most < len(spans):
        return None
    each = sum(ends - begins for begins, ends in spans) / len(spans)
    needed, pace = each * len(spans) / most, f"{counted(most, 'pod')} at a time"
    rounds = f"{counted(len(spans), 'eviction')} of about {format_duration(each)} each take {format_duration(needed)}"
    if ref.startswith("PodDisruptionBudget/"):
        message, fix = f"budget {ref.partition('/')[2]} lets {pace} go", "Let it allow more pods to be down."
    else:
        message, fix = f"{ref} has no budget, so it loses {pace}", "Give it a PodDisruptionBudget that allows more."
    return needed + node_time, Reason("deadline-budget", f"{message}, and {rounds}", ref, fix)
