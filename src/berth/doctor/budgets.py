"""Budgets that allow nothing, overlap, or cannot be computed, with the nodes that they keep from draining."""

from collections import defaultdict
from collections.abc import Iterator

from berth.disruption.pdb import PdbTracker
from berth.disruption.pdb_blockers import budget_blockers
from berth.disruption.policy import must_leave
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.pod import Pod
from berth.reason import Reason, counted

_BROKEN = ("budgets-overlap", "budget-sync-failed")  # no change to the pods would cure these


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    pdbs = PdbTracker(cluster)
    covered = (pod for run in check_context.replica_runs() if not pdbs.lets_any_go(pdbs.of(run[0])) for pod in run)
    reasons: dict[tuple[tuple[str, ...], str], Reason] = {}
    refused: defaultdict[tuple[tuple[str, ...], str], list[Pod]] = defaultdict(list)
    for pod in covered:
        if pod.occupies_node and not pod.terminating and must_leave(cluster, pod):
            for reason in budget_blockers(cluster, pdbs, pod):
                reasons.setdefault((pdbs.of(pod), reason.code), reason)
                refused[pdbs.of(pod), reason.code].append(pod)
    for (keys, code), reason in reasons.items():
        nodes = {f"Node/{pod.node_name}" for pod in refused[keys, code]}
        finding = Finding.of(code, Severity.ERROR if code in _BROKEN else Severity.WARNING, reason)
        finding.message += f" This keeps {counted(len(nodes), 'node')} from draining."
        yield finding.affecting(cluster, refused[keys, code], [*nodes, *(f"PodDisruptionBudget/{key}" for key in keys)])
