"""A PodDisruptionBudget's status, worked out as the disruption controller does."""

from typing import NamedTuple

from berth.cluster.owners import owner_ref, workload_of
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.workloads import Scalable
from berth.kube.selectors import compile_selector


class PdbStatus(NamedTuple):
    expected: int
    desired: int
    failed: bool = False  # the controller cannot work it out, so it allows nothing
    unscalable: tuple[str, ...] = ()  # the owners that it fails on, as far as they are known

    def allowed(self, healthy: int) -> int:
        return 0 if self.failed or self.expected <= 0 else max(0, healthy - self.desired)


def budgets_of(cluster: Cluster, pod: Pod) -> list[PodDisruptionBudget]:
    keys = cluster.budgets.matching(pod.metadata.namespace, pod.metadata.labels)
    return [cluster.all(PodDisruptionBudget)[key] for key in sorted(keys)]


def pods_under(cluster: Cluster, budget: PodDisruptionBudget) -> list[Pod]:
    return cluster.pods.in_namespace(budget.metadata.namespace, compile_selector(budget.spec.selector))


def is_healthy(pod: Pod) -> bool:
    return pod.ready and not pod.terminating


def disruptions_allowed(cluster: Cluster, budget: PodDisruptionBudget) -> int:
    """The budget's disruptionsAllowed: from its status, or where it has none, from its spec."""
    if budget.status.disruptions_allowed is not None:
        return budget.status.disruptions_allowed
    return status_of(cluster, budget).allowed(sum(map(is_healthy, pods_under(cluster, budget))))


def status_of(cluster: Cluster, budget: PodDisruptionBudget) -> PdbStatus:
    """The stored status if there is one, since only the controller can ask a custom owner for its scale."""
    status, own = budget.status, status_from_spec(cluster, budget)
    if any(found.reason == "SyncFailed" for found in status.conditions):
        return own._replace(failed=True)
    if status.expected_pods and status.desired_healthy is not None:
        return PdbStatus(status.expected_pods, status.desired_healthy)
    return own


def status_from_spec(cluster: Cluster, budget: PodDisruptionBudget) -> PdbStatus:
    spec, pods = budget.spec, pods_under(cluster, budget)
    if isinstance(spec.min_available, int):
        return PdbStatus(len(pods), spec.min_available)
    amount = spec.max_unavailable if spec.min_available is None else spec.min_available
    if amount is None:
        return PdbStatus(0, 0)
    replicas, unscalable = {}, set()
    for pod in pods:
        if isinstance(owner := workload_of(cluster, pod), Scalable):
            replicas[owner.ref] = owner.spec.replicas
        elif ref := owner_ref(cluster, pod):
            unscalable.add(ref)
    if unscalable:
        return PdbStatus(0, 0, True, tuple(sorted(unscalable)))
    expected = sum(replicas.values())
    count = amount if isinstance(amount, int) else -(-int(amount.removesuffix("%")) * expected // 100)  # rounded up
    return PdbStatus(expected, max(0, expected - count) if spec.min_available is None else count)
