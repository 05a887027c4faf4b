"""Which pods a drain must move, and what about them stops it, whatever else happens."""

from collections.abc import Iterator
from dataclasses import dataclass

from berth.cluster.pdb_status import pods_under
from berth.cluster.state import Cluster
from berth.disruption.pdb import PdbTracker
from berth.kube.objects.pod import MIRROR, Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.workloads import DaemonSet
from berth.reason import Reason

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


@dataclass(frozen=True)
class DrainRules:
    force: bool = False  # evict pods that nothing will bring back
    keep_empty_dir: bool = False
    heed_annotations: bool = True


def must_leave(cluster: Cluster, pod: Pod) -> bool:
    """As for kubectl drain, static pods and DaemonSets' pods stay."""
    return MIRROR not in pod.metadata.annotations and not (pod.is_daemon and not _is_orphaned_daemon(cluster, pod))


def has_no_controller(pod: Pod) -> bool:
    """Of a pod that must leave, which a DaemonSet's does only if that is gone."""
    return pod.metadata.controller is None or pod.is_daemon


def pod_blockers(pod: Pod, rules: DrainRules) -> Iterator[Reason]:
    annotations = pod.metadata.annotations
    if not rules.force and has_no_controller(pod):
        message = f"pod {pod.key} has no controller to bring it back"
        yield Reason("bare-pod", message, pod.ref, "Move or delete it yourself, or pass --force to lose it.")
    if rules.keep_empty_dir and pod.has_empty_dir:
        fix = "Save its data and delete it, or leave out --keep-emptydir."
        yield Reason("empty-dir", f"pod {pod.key} would lose its emptyDir data", pod.ref, fix)
    for key, value in ((DO_NOT_DISRUPT, "true"), (SAFE_TO_EVICT, "false")) if rules.heed_annotations else ():
        if annotations.get(key) == value:
            fix = "Wait for it to finish, or remove the annotation."
            yield Reason("do-not-disrupt", f"pod {pod.key} has {key}={value}", pod.ref, fix)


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


def most_allowed(cluster: Cluster, pdbs: PdbTracker, budget: PodDisruptionBudget) -> int:
    """A pod that runs but is not ready is taken to stay so."""
    pods = pods_under(cluster, budget)
    return pdbs.status(budget.key).allowed(
        sum(not pod.terminating and (pod.ready or _is_starting(pod)) for pod in pods)
    )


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


def _is_starting(pod: Pod) -> bool:
    return pod.phase in ("", "Pending")


def _is_orphaned_daemon(cluster: Cluster, pod: Pod) -> bool:
    """A dump with no DaemonSets at all has left them out."""
    known, owner = cluster.all(DaemonSet), pod.metadata.controller
    return bool(
        known and owner and owner.api_version == "apps/v1" and f"{pod.metadata.namespace}/{owner.name}" not in known
    )
