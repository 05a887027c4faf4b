"""Finds the PodDisruptionBudgets that would block drains once an autoscaler has scaled their workload down."""

from collections.abc import Iterator

from berth.cluster.autoscalers import autoscaled_workloads
from berth.cluster.pdb_status import is_healthy, pods_under, replicas_behind, status_for, status_of
from berth.cluster.state import Cluster
from berth.kube.objects.autoscaling import Autoscaler, ScaledObject
from berth.kube.objects.policy import PodDisruptionBudget
from berth.reason import Patch, Reason, counted


def budgets_blocking_at_minimum(cluster: Cluster) -> Iterator[tuple[PodDisruptionBudget, Reason]]:
    """Each budget that allows a disruption now, and would allow none with its workloads at their minimum replicas."""
    if not (autoscaled := autoscaled_workloads(cluster)):
        return
    for budget in cluster.in_order(PodDisruptionBudget):
        selected = pods_under(cluster, budget)
        pods = [pod for pod in selected if not (pod.finished or pod.terminating)]
        replicas, _ = replicas_behind(cluster, pods)
        shrinking = {
            ref: autoscaled[ref][1]
            for ref, count in sorted(replicas.items())
            if ref in autoscaled and autoscaled[ref][1].minimum < count
        }
        if not shrinking or not status_of(cluster, budget, selected).allowed(sum(map(is_healthy, pods))):
            continue
        fewest = sum(shrinking[ref].minimum if ref in shrinking else count for ref, count in replicas.items())
        if isinstance(budget.spec.min_available, int):  # this form also counts pods that have no replicas
            fewest += max(0, len(pods) - sum(replicas.values()))
        if fewest and not _allows(budget, fewest):
            yield budget, _reason(budget, fewest, len(pods), *next(iter(shrinking.items())))


def _allows(budget: PodDisruptionBudget, ready: int) -> bool:
    return status_for(budget.spec, ready).allowed(ready) > 0


def _reason(budget: PodDisruptionBudget, fewest: int, now: int, workload: str, autoscaler: Autoscaler) -> Reason:
    message = (
        f"Budget {budget.key} allows disruptions now, but none with {counted(fewest, 'pod')}:"
        f" {autoscaler.ref} may scale {workload} down to {autoscaler.minimum}."
    )
    enough = next((count for count in range(fewest + 1, now + 1) if _allows(budget, count)), now)
    minimum = autoscaler.minimum + enough - fewest
    is_paused = isinstance(autoscaler, ScaledObject) and autoscaler.paused_at is not None
    if minimum <= autoscaler.maximum and not is_paused:
        fix = f"Raise its {autoscaler.min_field} to {minimum}, or change the budget to maxUnavailable: 1."
        patch = Patch.of(autoscaler.ref, {"spec": {autoscaler.min_field: minimum}})
    else:
        fix = "Change the budget to maxUnavailable: 1."
        patch = Patch.of(budget.ref, {"spec": {"minAvailable": None, "maxUnavailable": 1}})
    return Reason("budget-blocks-at-minimum", message, budget.ref, fix, patch=patch)
