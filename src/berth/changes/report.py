"""Checks a change: applies it in a what-if, plays its rollouts, and compares the doctor's findings before and after."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace as with_fields
from datetime import datetime

from msgspec.structs import replace

from berth.autoscaler.result import ScaleUp
from berth.changes import compare
from berth.changes.affected import Affected, affected_by, examine
from berth.changes.apply import Applied, apply_change
from berth.changes.difference import Edit, edited, edits_of
from berth.changes.doubtful_nodes import doubtful_nodes
from berth.changes.fixes import word_quota_fixes
from berth.changes.pods import ControlPlane
from berth.changes.read import Change
from berth.changes.refused_pods import newly_refused
from berth.changes.result import CheckReport
from berth.changes.rollouts import Rollouts
from berth.changes.targets import targets_of
from berth.cluster.admission.pods import PodAdmission
from berth.cluster.input_gaps import modelled_schedulers
from berth.cluster.pdb_status import budgets_of, pods_under, status_from_spec
from berth.cluster.state import Cluster, WhatIf
from berth.disruption.unreachable import unreachable_warnings
from berth.doctor.context import CheckContext
from berth.doctor.merge import merged
from berth.doctor.result import Finding, Severity, workload_ref
from berth.doctor.silence import split_silenced
from berth.errors import InputError
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroup
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import BudgetStatus, PodDisruptionBudget
from berth.kube.objects.scheduler_configuration import Scheduler, SchedulerConfiguration
from berth.kube.objects.storage import CSINode
from berth.kube.objects.workloads import Scalable, Workload
from berth.kube.read.scope import Sourced
from berth.progress import Progress, silent
from berth.reason import Reason
from berth.upgrade.plan import settle

_WORST_FIRST = ("stuck", "needs-nodes", "finishes")


def check_change(
    cluster: Cluster,
    base_workloads: Mapping[str, Sourced],
    base_warnings: list[Reason],
    change: Change,
    now: datetime,
    grow: bool = True,
    progress: Progress = silent,
    everything: bool = False,
) -> CheckReport:
    """Leaves the cluster as it was. With `everything`, it runs the whole doctor twice, which must find the same."""
    with cluster.what_if():
        warnings = [*base_warnings, *change.inventory.warnings, *_come_to_rest(cluster, progress)]
        with cluster.what_if() as trial:
            applied = apply_change(cluster, change, base_workloads, base_warnings)
            if not (len(cluster.all(Node)) + len(cluster.all(NodeGroup)) or change.without):
                raise InputError("The base has no nodes, so nothing can be checked. Give a whole cluster with -f.")
            progress("Playing rollouts", 0, None)
            rollouts = _play(cluster, change, applied, trial, now, grow)
            edits = edits_of(cluster, trial)
        progress("Checking", 0, None)
        new, gone = _compare(cluster, edits, rollouts.lacking, now, everything)
        if not cluster.all(CSINode):  # the dump left them out; those of the nodes that a rollout adds do not alter that
            new = [each for each in new if each.check != "csinode-missing"]
        stuck = {each.object for each in rollouts.findings if each.check == "rollout-stuck"}
        stuck -= {each.object for each in rollouts.results if each.condition}
        new, gone = ([each for each in found if not _follows_from(each, stuck)] for found in (new, gone))
        unfinished = {each.object for each in rollouts.results if each.outcome == "stuck"}
        refused = (Finding.of(each.code, Severity.ERROR, each) for each in applied.refusals)
        found = [*refused, *rollouts.findings, *newly_refused(cluster, edits, unfinished), *new]
        with edited(cluster, edits if found else []):
            standing, silenced, unheeded = split_silenced(CheckContext(cluster, now), found) if found else ([], [], [])
    warnings += [*applied.warnings, *rollouts.warnings, *unheeded]
    scale_up = _by_group(rollouts.scale_ups)
    return CheckReport(
        objects=applied.objects,
        findings=merged(
            [*_not_checked(base_warnings, change, applied), *_unseen_schedulers(cluster, change), *standing]
        ),
        resolved=merged(gone),
        silenced=silenced,
        rollouts=sorted(rollouts.results, key=lambda each: (_WORST_FIRST.index(each.outcome), each.object)),
        scale_up=scale_up,
        added_cost_per_hour=_total([each.cost_per_hour for each in scale_up]),
        price_notes=list(dict.fromkeys(rollouts.price_notes)),
        warnings=list(dict.fromkeys(warnings)),
    )


def _come_to_rest(cluster: Cluster, progress: Progress) -> list[Reason]:
    """Lets terminating pods end and pending pods that fit start, as they would without the change."""
    warnings = unreachable_warnings(cluster)
    for pod in [pod for pod in cluster.all(Pod).values() if pod.metadata.deletion_timestamp and not pod.keeps_its_name]:
        if not ((node := cluster.get(Node, pod.node_name)) and node.is_unready):
            cluster.delete(Pod, pod.key)
    settle(cluster, progress)
    return warnings


def _play(cluster: Cluster, change: Change, applied: Applied, trial: WhatIf, now: datetime, grow: bool) -> Rollouts:
    admission = PodAdmission(cluster)
    rollouts = Rollouts(plane := ControlPlane(cluster, now, grow, admission))
    rollouts.play(targets_of(cluster, change, applied, edits_of(cluster, trial)))
    for pod in applied.new_pods:
        try:
            admitted = admission.admit_injected(replace(pod, node_name="", requested_node=pod.node_name), pod.ref)
        except ValueError as error:
            raise InputError(f"{change.inventory.locate(pod)}: {error}") from None
        rollouts.start([admitted])
    # The replacements of preempted pods, and of those on deleted nodes.
    moved = [each.new for each in edits_of(cluster, trial) if isinstance(each.new, Pod) and each.new.needs_node]
    played = {each.object for each in rollouts.results} | {pod.ref for pod in applied.new_pods}
    displaced: dict[str, list[Pod]] = {}
    for pod in moved:
        if (ref := workload_ref(cluster, pod)) not in played and not pod.refusal:
            displaced.setdefault(ref, []).append(pod)
    for pods in displaced.values():
        rollouts.start([pod for pod in pods if pod.key in cluster.pending])
    rollouts.warnings += admission.sidecars.warnings()
    settle(cluster, silent)
    word_quota_fixes(plane, rollouts.lacking)
    _renew_budgets(cluster, edits_of(cluster, trial))
    return rollouts


def _renew_budgets(cluster: Cluster, edits: list[Edit]) -> None:
    """Drops the stored status of each budget whose pods have changed, unless only its controller can work it out."""
    pods = (found for each in edits for found in each.versions if isinstance(found, Pod))
    for budget in {budget.key: budget for pod in pods for budget in budgets_of(cluster, pod)}.values():
        if not status_from_spec(cluster, budget, pods_under(cluster, budget)).failed:
            cluster.upsert(replace(budget, status=BudgetStatus()))


def _compare(
    cluster: Cluster, edits: list[Edit], lacking: list[Pod], now: datetime, everything: bool
) -> tuple[list[Finding], list[Finding]]:
    if not edits:
        return [], []
    affected = Affected()
    if not everything:
        affected = affected_by(edits)
        affected = with_fields(affected, nodes=doubtful_nodes(cluster, edits, now, affected))
    before, lacking_before = examine(cluster, now, affected), _lacking(cluster, [])
    with edited(cluster, edits):
        after, lacking_after = examine(cluster, now, affected), _lacking(cluster, lacking)
    new = compare.brought(before, after, (lacking_before, lacking_after), set(_altered(edits)))
    return new, compare.resolved(before, after)


def _altered(edits: list[Edit]) -> Iterator[str]:
    """The budgets that have a new spec, and the workloads that have a new number of replicas."""
    for _, _, old, new in edits:
        if isinstance(new, PodDisruptionBudget) and not (isinstance(old, PodDisruptionBudget) and old.spec == new.spec):
            yield new.ref
        if isinstance(new, Scalable) and not (isinstance(old, Scalable) and old.spec.replicas == new.spec.replicas):
            yield new.ref


def _lacking(cluster: Cluster, others: list[Pod]) -> Counter[str]:
    """How many pods each workload lacks. `others` may not have been created."""
    absent = (pod for pod in others if pod.key not in cluster.all(Pod))
    return Counter(workload_ref(cluster, pod) for pod in (*cluster.pending.values(), *absent))


def _follows_from(finding: Finding, stuck: set[str]) -> bool:
    """Whether the finding describes a workload halfway through a rollout that has a finding of its own."""
    is_passing = finding.check in (
        *compare.PODS_LACKING,
        "budget-short-of-pods",
        "drain-causes-outage",
        "node-cannot-drain",
    )
    return is_passing and bool(finding.workloads) and stuck.issuperset(finding.workloads)


def _not_checked(base_warnings: list[Reason], change: Change, applied: Applied) -> Iterator[Finding]:
    """What was not understood must not pass for safe."""
    essential = {spec.forbidden_warning() for spec in REGISTRY if spec.essential}
    yield from (Finding.of("kind-forbidden", Severity.ERROR, each) for each in base_warnings if each in essential)
    for each in (*change.inventory.warnings, *applied.warnings):
        # An empty file is common, but an empty pipe means that the command before it failed.
        is_empty_pipe = each.code == "empty-input" and each.message.startswith("standard input ")
        if is_empty_pipe or each.code in ("unrendered", "workload-not-modelled"):
            severity = Severity.WARNING if each.code == "workload-not-modelled" else Severity.ERROR
            reason = replace(each, object=each.object or "the change", fix=each.fix or "Check what writes to the pipe.")
            yield Finding.of("change-not-checked", severity, reason)
    platforms = (each.ref for each in change.objects.values() if isinstance(each, Scheduler | SchedulerConfiguration))
    for ref in (*platforms, *(["the change"] if change.inventory.scheduler.configurations else [])):
        message = "It configures the scheduler, but pods were placed by the profiles from before the change."
        fix = "To place them by the new ones, also give that file to -f."
        yield Finding("change-not-checked", Severity.WARNING, ref, message, fix)


def _unseen_schedulers(cluster: Cluster, change: Change) -> Iterator[Finding]:
    """A misspelt schedulerName leaves every new pod pending. The cluster must be as it was before the change."""
    for ref, new in change.objects.items():
        name = new.spec.template.spec.scheduler_name if isinstance(new, Workload) else None
        if not name or name in modelled_schedulers(cluster):
            continue
        old = cluster.get(type(new), new.key)
        if isinstance(old, Workload) and old.spec.template.spec.scheduler_name == name:
            continue
        if not any(pod.node_name and pod.shape.spec.scheduler_name == name for pod in cluster.all(Pod).values()):
            message = f"Its pods name the scheduler {name}, which has bound no pod in this cluster."
            fix = "Check the name, and that this scheduler runs: nothing else will bind these pods."
            yield Finding("change-not-checked", Severity.WARNING, ref, message, fix, workloads=(ref,))


def _by_group(scale_ups: list[ScaleUp]) -> list[ScaleUp]:
    joined = []
    for group in sorted({each.group for each in scale_ups}):
        parts = [each for each in scale_ups if each.group == group]
        details = [node for each in parts for node in each.details]
        cost = _total([each.cost_per_hour for each in parts])
        joined.append(
            ScaleUp(group, len(details), [node.name for node in details], cost, details, parts[-1].limited_by)
        )
    return joined


def _total(costs: list[float | None]) -> float | None:
    return None if None in costs else round(math.fsum(filter(None, costs)), 9)
