"""Plays the loss of nodes to its end: evictions, scheduling with preemption, and scale-up."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from berth.autoscaler.plan import make_plan
from berth.autoscaler.result import Preemption
from berth.cluster.state import Cluster
from berth.disruption.node_loss import Loss, create_replacements, lose_nodes
from berth.disruption.unreachable import unreachable_warnings
from berth.failures.domains import Failure, each_failure, named_failure
from berth.failures.outcomes import Outcomes, ReadyPods
from berth.failures.result import Scenario, WhatIfReport
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import find_groups
from berth.nodegroups.template import usable_templates
from berth.nodegroups.upcoming import add_upcoming_nodes
from berth.progress import Progress, silent
from berth.reason import Reason, counted, some_of
from berth.scheduling.batch import Schedule, schedule_pending
from berth.upgrade.plan import settle


def play_losses(
    cluster: Cluster,
    now: datetime,
    lose: Sequence[str] = (),
    lose_each: str | None = None,
    grow: bool = True,
    out_of_service: bool = False,
    progress: Progress = silent,
) -> WhatIfReport:
    """Plays `lose` as one scenario, or else one for each `lose_each`. Leaves the cluster as it was."""
    warnings: list[Reason] = []
    groups = find_groups(cluster, warnings, now)
    failures = each_failure(cluster, groups, lose_each) if lose_each else [named_failure(cluster, groups, lose)]
    with cluster.what_if():
        warnings += unreachable_warnings(cluster)
        settle(cluster, progress)
        expected, left_out = _set_aside_pending(cluster, now, grow)
        warnings += _pending_warnings(left_out)
        before, scenarios = ReadyPods(cluster, left_out), []
        unready = [name for name, node in cluster.all(Node).items() if node.is_unready and not node.is_young(now)]
        for done, failure in enumerate(failures):
            progress("Losing nodes", done, len(failures))
            with cluster.what_if():
                loss = lose_nodes(cluster, failure.nodes, out_of_service)
                preemptions, victims = place_replacements(cluster, loss)
                scenario = Scenario(failure.written, list(failure.nodes), [], [], preemptions)
                pending = []
                if cluster.pending:
                    for pod in expected:
                        cluster.upsert(pod)
                    # The pods that are left have just been tried. A gang is tried again, for its reason.
                    schedule = None if expected or cluster.gangs.pending else Schedule()
                    plan = make_plan(cluster, now, grow=grow, can_add=failure.allows, schedule=schedule, with_mix=False)
                    scenario.scale_up, scenario.added_cost_per_hour = plan.scale_up, plan.added_cost_per_hour
                    scenario.price_notes = plan.price_notes
                    pending, warnings = plan.pending, warnings + plan.warnings
                alive = cluster.nodes.present & ~cluster.nodes.named(*failure.nodes, *unready)
                scenario.workloads = Outcomes(cluster, before, loss, pending, alive).count(victims)
            scenarios.append(scenario)
            warnings += _control_plane_warnings(cluster, failure)
    return WhatIfReport(scenarios=sorted(scenarios, key=_worst_first), warnings=list(dict.fromkeys(warnings)))


def _set_aside_pending(cluster: Cluster, now: datetime, grow: bool) -> tuple[list[Pod], list[str]]:
    """Deletes the pods that are pending before any loss, which is not to blame for them.

    Returns those that upcoming nodes will take, whose room is not free for replacements, and the keys of the others.
    """
    pods = dict(cluster.pending)
    with cluster.what_if():
        if pods and grow:
            templates = usable_templates(cluster, find_groups(cluster, None, now), now, [])
            if add_upcoming_nodes(cluster, NodeBuilder(cluster, templates), templates, now):
                schedule_pending(cluster)
        left_out = pods.keys() & cluster.pending.keys()
    for key in pods:
        cluster.delete(Pod, key)
    return [pod for key, pod in pods.items() if key not in left_out], sorted(left_out)


def _pending_warnings(left_out: list[str]) -> Iterator[Reason]:
    if left_out:
        message = f"The answer leaves out {counted(len(left_out), 'pod')} that had no node before: {some_of(left_out)}."
        yield Reason("pods-pending", message, fix="See `berth plan`.")


def place_replacements(cluster: Cluster, loss: Loss) -> tuple[list[Preemption], list[Pod]]:
    """Places the replacements, and then those of their victims, which have a lower priority in each round.

    Returns the preemptions, and the victims that were running before. It adds their replacements to `loss`.
    """
    preemptions: list[Preemption] = []
    running: list[Pod] = []
    while cluster.pending and (evictions := schedule_pending(cluster, roughly=True).evictions):
        victims = [victim for eviction in evictions.values() for victim in eviction.victims]
        preemptions += (
            Preemption(key, each.node, [pod.key for pod in each.victims]) for key, each in evictions.items()
        )
        running += (victim for victim in victims if victim.key not in loss.replacements)
        for key, old in create_replacements(cluster, victims).items():
            loss.replacements[key] = loss.replacements.pop(old.key, old)
    return preemptions, running


def _control_plane_warnings(cluster: Cluster, failure: Failure) -> Iterator[Reason]:
    if lost := [name for name in failure.nodes if cluster.all(Node)[name].is_control_plane]:
        members = [node for node in cluster.all(Node).values() if node.is_control_plane]
        if 2 * sum(not (node.name in lost or node.is_unready) for node in members) <= len(members):
            message = (
                f"Losing {failure.written} takes {len(lost)} of the {len(members)} control-plane nodes. "
                "If etcd runs on them, it loses its quorum, and no pod recovers until it is restored."
            )
            yield Reason("control-plane-lost", message, fix="Spread the control plane over three failure domains.")


def _worst_first(scenario: Scenario) -> tuple[object, ...]:
    workloads = scenario.workloads
    stay_down, go_down = sum(not each.recovered for each in workloads), sum(not each.surviving for each in workloads)
    return -stay_down, -go_down, -sum(each.replicas - each.recovered for each in workloads), scenario.lost
