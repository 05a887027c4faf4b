"""Runs every check."""

from dataclasses import replace

from berth.doctor import (
    attach_limits,
    autoscaled_budgets,
    bare_containers,
    budgets,
    data_locality,
    dead_nodes,
    drains,
    drivers,
    exposure,
    groups,
    outages,
    pending,
    quotas,
    released_pods,
    shared_limits,
    stale_storage,
    stuck_volumes,
)
from berth.doctor.context import CheckContext
from berth.doctor.merge import merged
from berth.doctor.result import DoctorReport, Finding, Severity
from berth.doctor.silence import split_silenced
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.progress import Progress, silent
from berth.reason import Reason
from berth.scheduling.batch import schedule_pending
from berth.upgrade.plan import settle

# Within a severity, findings keep this order: causes come before what follows from them.
_ON_CURRENT_STATE = (
    attach_limits,
    drivers,
    stuck_volumes,
    stale_storage,
    exposure,
    groups,
    quotas,
    released_pods,
    dead_nodes,
    pending,
)
# the state that an upgrade plan starts from
_AFTER_PLACING_PENDING_PODS = (
    budgets,
    autoscaled_budgets,
    drains,
    outages,
    bare_containers,
    shared_limits,
    data_locality,
)
_NEED_ESSENTIAL_KINDS = (pending, drains, outages)  # without those, they would report problems that are not real
_ALSO_FINDINGS = ("node-past-attach-limit", "pods-without-driver")


def run_checks(check_context: CheckContext, warnings: list[Reason], progress: Progress = silent) -> DoctorReport:
    essential = {spec.forbidden_warning() for spec in REGISTRY if spec.essential}
    unread = [each for each in warnings if each in essential]
    findings = [Finding.of("kind-forbidden", Severity.ERROR, each) for each in unread]
    checks = (*_ON_CURRENT_STATE, *_AFTER_PLACING_PENDING_PODS)
    with check_context.cluster.what_if():
        for done, module in enumerate(checks):
            if module is pending:
                check_context = replace(check_context, schedule=schedule_pending(check_context.cluster, progress))
            elif module is _AFTER_PLACING_PENDING_PODS[0]:
                settle(check_context.cluster, progress, check_context.schedule)
            progress("Checking", done, len(checks))
            if not (unread and module in _NEED_ESSENTIAL_KINDS):
                findings += module.check(check_context)
    standing, silenced, unheeded = split_silenced(check_context, findings)
    nodes, pods = (len(check_context.cluster.all(kind)) for kind in (Node, Pod))
    if not (nodes or check_context.fleet):
        warnings = [*warnings, Reason("no-nodes", "There are no nodes, so most checks had nothing to look at.")]
    return DoctorReport(
        nodes=nodes,
        pods=pods,
        findings=merged(standing),
        silenced=sorted(silenced, key=lambda each: each.finding.severity.rank),
        warnings=[each for each in warnings if each.code not in _ALSO_FINDINGS] + unheeded,
    )
