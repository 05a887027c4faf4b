"""A PodDisruptionBudget's status, worked out as the disruption controller does."""

from collections import Counter, defaultdict
from typing import NamedTuple

from berth.cluster.owners import controller_of, owner_ref, workload_of
from berth.cluster.replica_runs import replica_runs
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import BudgetSpec, PodDisruptionBudget
from berth.kube.objects.workloads import Deployment, Scalable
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
    pods = pods_under(cluster, budget)
    return status_of(cluster, budget, pods).allowed(sum(map(is_healthy, pods)))


def status_of(cluster: Cluster, budget: PodDisruptionBudget, pods: list[Pod]) -> PdbStatus:
    """The stored status if there is one, since only the controller can ask a custom owner for its scale."""
    status, own = budget.status, status_from_spec(cluster, budget, pods)
    if any(found.reason == "SyncFailed" for found in status.conditions):
        return own._replace(failed=True)
    # Replicas that a manifest or an autoscaler has added since raise what the budget needs.
    if status.expected_pods and status.desired_healthy is not None and own.expected <= status.expected_pods:
        return PdbStatus(status.expected_pods, status.desired_healthy)
    return own


def status_from_spec(cluster: Cluster, budget: PodDisruptionBudget, pods: list[Pod]) -> PdbStatus:
    """`pods` are those that the budget selects."""
    spec = budget.spec
    if isinstance(spec.min_available, int):
        return status_for(spec, len(pods))
    if spec.min_available is None and spec.max_unavailable is None:
        return PdbStatus(0, 0)
    replicas, unscalable = replicas_behind(cluster, pods)
    if unscalable:
        return PdbStatus(0, 0, True, tuple(sorted(unscalable)))
    return status_for(spec, sum(replicas.values()))


def status_for(spec: BudgetSpec, expected: int) -> PdbStatus:
    """The status of a budget whose workloads have `expected` replicas."""
    amount = spec.max_unavailable if spec.min_available is None else spec.min_available
    if amount is None:
        return PdbStatus(0, 0)
    count = amount if isinstance(amount, int) else -(-int(amount.removesuffix("%")) * expected // 100)  # rounded up
    return PdbStatus(expected, max(0, expected - count) if spec.min_available is None else count)


def replicas_behind(cluster: Cluster, pods: list[Pod]) -> tuple[dict[str, int], set[str]]:
    """The replicas of each of the pods' workloads, and the owners that are absent or have no replicas."""
    replicas, unscalable, kept = {}, set(), Counter[str]()
    revisions: dict[str, dict[str, int]] = defaultdict(dict)
    for run in replica_runs(pods):
        if not isinstance(workload := workload_of(cluster, pod := run[0]), Scalable):
            if ref := workload.ref if workload else owner_ref(cluster, pod):
                unscalable.add(ref)
            continue
        replicas[ref := workload.ref] = workload.spec.replicas
        # A manifest that scales down removes no pod here, and the pods that it would remove are not to spare.
        if workload.spec.stored_template is not None:
            kept[ref] += sum(not (each.terminating or each.finished) for each in run)
        # The controller looks past a ReplicaSet only to a Deployment, so a Rollout's canary adds to the count.
        if not isinstance(workload, Deployment) and isinstance(owner := controller_of(cluster, pod), Scalable):
            revisions[ref][owner.name] = 0 if owner is workload else owner.spec.replicas
    return {ref: max(count, kept[ref], sum(revisions[ref].values())) for ref, count in replicas.items()}, unscalable
