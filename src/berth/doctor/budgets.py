"""Budgets that allow nothing, overlap, or cannot be computed."""

from collections.abc import Iterator

from berth.cluster.pdb_status import pods_under
from berth.disruption.pdb import PdbTracker
from berth.disruption.pdb_blockers import budget_blockers
from berth.disruption.policy import must_leave
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.policy import PodDisruptionBudget

_BROKEN = ("budgets-overlap", "budget-sync-failed")  # no change to the pods would cure these


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    pdbs = PdbTracker(cluster)
    for budget in cluster.in_order(PodDisruptionBudget):
        pods = sorted((pod for pod in pods_under(cluster, budget) if pod.occupies_node), key=lambda pod: pod.key)
        # One pod for each set of budgets and state gives every answer.
        samples = {
            (pdbs.of(pod), pod.ready, pod.phase): pod
            for pod in reversed(pods)
            if must_leave(cluster, pod) and not pod.terminating
        }
        reasons = (reason for pod in samples.values() for reason in budget_blockers(cluster, pdbs, pod))
        for code, reason in {each.code: each for each in reasons if each.object == budget.ref}.items():
            yield Finding.of(code, Severity.ERROR if code in _BROKEN else Severity.WARNING, reason)
