"""How many disruptions a budget allows."""

from berth.cluster.owners import workload_of
from berth.cluster.state import Cluster
from berth.kube.controllers import Scalable
from berth.kube.pod import Pod
from berth.kube.policy import PodDisruptionBudget
from berth.kube.selectors import compile_selector


def budgets_of(cluster: Cluster, pod: Pod) -> list[PodDisruptionBudget]:
    keys = cluster.budgets.matching(pod.metadata.namespace, pod.metadata.labels)
    return [cluster.all(PodDisruptionBudget)[key] for key in sorted(keys)]


def disruptions_allowed(cluster: Cluster, budget: PodDisruptionBudget) -> int:
    """From its status, or where it has none, worked out as the disruption controller would."""
    if budget.status.disruptions_allowed is not None:
        return budget.status.disruptions_allowed
    spec = budget.spec
    pods = cluster.pods.in_namespace(budget.metadata.namespace, compile_selector(spec.selector))
    expected = len(pods) if isinstance(spec.min_available, int) else _declared_replicas(cluster, pods)
    if not expected:
        return 0
    if spec.max_unavailable is not None:
        desired = max(0, expected - _resolve(spec.max_unavailable, expected))
    elif spec.min_available is not None:
        desired = _resolve(spec.min_available, expected)
    else:
        return 0
    return max(0, sum(pod.ready and not pod.terminating for pod in pods) - desired)


def _declared_replicas(cluster: Cluster, pods: list[Pod]) -> int:
    """0 where an owner is missing or has no scale, which makes the budget allow nothing."""
    replicas = {}
    for pod in pods:
        if pod.metadata.controller:
            owner = workload_of(cluster, pod)
            if not isinstance(owner, Scalable):
                return 0
            replicas[owner.ref] = owner.spec.replicas
    return sum(replicas.values())


def _resolve(amount: int | str, total: int) -> int:
    """Percentages round up."""
    return amount if isinstance(amount, int) else -(-int(amount.removesuffix("%")) * total // 100)
