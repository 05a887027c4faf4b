"""Pending pods, by workload."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from berth.autoscaler.plan import make_plan
from berth.cluster.admission.quotas import QUOTA_CODES
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.pod import Pod
from berth.reason import counted

_LONGEST_PROVISIONING = timedelta(minutes=5)


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    with cluster.what_if():
        plan = make_plan(cluster, check_context.now, schedule=check_context.schedule, with_mix=False)
    groups = {node: entry.group for entry in plan.scale_up for node in entry.nodes}
    alike: defaultdict[tuple[str, Severity, str, str], list[str]] = defaultdict(list)
    for entry in plan.pending:
        codes, fixes = {each.code for each in entry.reasons}, [each.fix for each in entry.reasons if each.fix]
        if codes & QUOTA_CODES:
            continue  # they have their own check
        explain = "See `berth explain` on one of its pods."
        if entry.expected_node:
            verdict = (Severity.INFO, "for capacity that is on its way", fixes[-1] if fixes else explain)
        elif codes == {"claim-unbound"} and _is_new(check_context, entry.pod):
            verdict = (Severity.INFO, "for a volume to be provisioned", "If that lasts, check the claim's events.")
        else:
            on_purpose = codes & {
                "scheduling-gated",
                "resource-claims-not-evaluated",
                "pod-expendable",
                "pod-group-not-evaluated",
            }
            verdict = (
                Severity.INFO if on_purpose else Severity.ERROR,
                f"with no node to run on: {entry.message.rstrip('.')}",
                fixes[-1] if fixes else explain,
            )
        alike[entry.owner or f"Pod/{entry.pod}", *verdict].append(entry.pod)
    for placed in plan.placements:
        if group := groups.get(placed.node):
            verdict = (Severity.WARNING, f"for new nodes of group {group}", "`berth plan` says how many to add.")
        elif cluster.all(Pod)[placed.pod].unscheduled:
            verdict = (Severity.INFO, "although a node has capacity now", "If that lasts, check its scheduler.")
        else:
            continue
        alike[placed.owner or f"Pod/{placed.pod}", *verdict].append(placed.pod)
    for (owner, severity, why, fix), pods in alike.items():
        waiting = f"{counted(len(pods), 'pod')} such as {pods[0]} wait" if pods[1:] else f"Pod {pods[0]} waits"
        finding = Finding("pods-pending", severity, owner, f"{waiting} {why}.", fix)
        yield finding.affecting(cluster, (cluster.all(Pod)[key] for key in pods))


def _is_new(check_context: CheckContext, key: str) -> bool:
    pod = check_context.cluster.get(Pod, key)
    created = pod.metadata.creation_timestamp if pod and pod.metadata.uid else None
    return created is not None and check_context.now - created < _LONGEST_PROVISIONING
