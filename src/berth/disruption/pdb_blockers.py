"""Why PodDisruptionBudgets would refuse an eviction however long a drain waited."""

from collections.abc import Iterator

from berth.cluster.pdb_status import pods_under
from berth.cluster.state import Cluster
from berth.disruption.pdb import PdbTracker
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.reason import Reason


def budget_blockers(cluster: Cluster, pdbs: PdbTracker, pod: Pod) -> Iterator[Reason]:
    """Why the pod's budgets would refuse its eviction even once every pod that is starting has become ready."""
    if pdbs.may_evict(pod):
        return
    budgets = [cluster.all(PodDisruptionBudget)[key] for key in pdbs.of(pod)]
    if len(budgets) > 1:
        message = f"pod {pod.key} is under several budgets ({', '.join(pdbs.of(pod))}), so every eviction of it fails"
        for budget in budgets:
            yield Reason(
                "budgets-overlap", message, budget.ref, "Change the selectors so that each pod has one budget."
            )
        return
    budget, status = budgets[0], pdbs.status(budgets[0].key)
    if status.failed:
        fix = "Use a whole number for minAvailable, or keep such pods out of the selector. A dump must hold the owner."
        owners = ", ".join(status.unscalable) or "an owner of its pods"
        message = f"budget {budget.key} allows nothing, because {owners} is missing or has no /scale"
        for ref in (budget.ref, *status.unscalable):
            yield Reason("budget-sync-failed", message, ref, fix)
    elif not most_allowed(cluster, pdbs, budget):
        yield _allows_nothing(cluster, pdbs, budget, pod)


def down_together_blockers(cluster: Cluster, pdbs: PdbTracker, pods: list[Pod]) -> Iterator[Reason]:
    """Why the budgets of these pods would never let all of them be down at the same time."""
    for key, count in pdbs.ready_pods_by_budget(pods).items():
        budget = cluster.all(PodDisruptionBudget)[key]
        if count > (most := most_allowed(cluster, pdbs, budget)):
            message = f"{count} pods of budget {key} cannot leave their node one by one, and it lets {most} be down"
            yield Reason("pinned-past-budget", message, budget.ref, f"Let the budget allow {count}.")


def most_allowed(cluster: Cluster, pdbs: PdbTracker, budget: PodDisruptionBudget) -> int:
    """The disruptions that the budget allows once its starting pods are ready. Running unready pods stay unready."""
    pods = pods_under(cluster, budget)
    return pdbs.status(budget.key).allowed(sum(not pod.terminating and (pod.ready or is_starting(pod)) for pod in pods))


def _allows_nothing(cluster: Cluster, pdbs: PdbTracker, budget: PodDisruptionBudget, pod: Pod) -> Reason:
    status = pdbs.status(budget.key)
    if not pod.ready:
        message = f"budget {budget.key} keeps pod {pod.key}, which is not ready"
        return Reason("budget-keeps-unready", message, budget.ref, "Set unhealthyPodEvictionPolicy: AlwaysAllow.")
    if status.expected > status.desired:
        ready = sum(found.ready for found in pods_under(cluster, budget))
        message = f"budget {budget.key} needs {status.desired} ready pods, and only {ready} of {status.expected} are"
        return Reason("budget-short-of-pods", message, budget.ref, "Repair the pods that are not ready.")
    message = f"budget {budget.key} allows no disruption: it needs {status.desired} of {status.expected} pods"
    fix = "Add a replica, or change the budget to maxUnavailable: 1."
    if not status.expected:
        fix = "Its pods have no controller, or it sets no amount. Give it a whole number for minAvailable."
    return Reason("budget-allows-nothing", message, budget.ref, fix)


def is_starting(pod: Pod) -> bool:
    return pod.phase in ("", "Pending")
