"""Tracks each PodDisruptionBudget's status as pods come and go, and predicts the Eviction API's answer."""

from collections import Counter
from collections.abc import Callable, Iterable

from berth.cluster.pdb_status import PdbStatus, is_healthy, pods_under, status_of
from berth.cluster.state import Cluster
from berth.kube.objects.meta import KubeObject, Labels
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.shape import Shape
from berth.kube.objects.workloads import WORKLOAD_KINDS

AFFECTS_PDB_STATUS = (PodDisruptionBudget, *WORKLOAD_KINDS)
_MOST_SHAPES = 16384  # a process that never ends sees ever new ones
PodTest = Callable[[Cluster, Pod], bool]


class PdbTracker:
    """The disruptions that each budget allows, by its key. Tell `notice` of each change outside a what-if."""

    def __init__(self, cluster: Cluster, asked_to_leave: set[str] | None = None) -> None:
        self._cluster = cluster
        self._statuses: dict[str, PdbStatus] = {}
        self._healthy: Counter[str] = Counter()
        self._allowed: dict[str, int] = {}  # each until its budget's healthy pods change
        self._budgets: dict[str, tuple[str, ...]] = {}  # by pod
        self._of_replicas: dict[Shape, tuple[Labels, tuple[str, ...]]] = {}  # for those that share the first's labels
        self._counts: dict[tuple[str, PodTest], tuple[int, int]] = {}  # each with the cluster's revision
        # Pods whose eviction was requested, and that the cluster does not show as terminating yet.
        self.asked_to_leave = set() if asked_to_leave is None else asked_to_leave

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        found = new or old
        if isinstance(found, Pod):
            if isinstance(old, Pod) and old.ready:
                self._count(old, -1)
            if not (old and new and old.metadata.labels == new.metadata.labels):
                self._budgets.pop(found.key, None)
            if self.asked_to_leave and (not new or found.terminating or (old and old.metadata.uid != new.metadata.uid)):
                self.asked_to_leave.discard(found.key)
            if new and found.ready:
                self._count(found, 1)
        elif isinstance(found, AFFECTS_PDB_STATUS):
            self._statuses.clear()
            self._allowed.clear()
            self._budgets.clear()
            self._of_replicas.clear()
            self._counts.clear()

    def of(self, pod: Pod) -> tuple[str, ...]:
        """The keys of the budgets that select the pod."""
        meta, first = pod.metadata, self._of_replicas.get(pod.shape)
        if first and first[0] is meta.labels:
            return first[1]
        if (keys := self._budgets.get(pod.key)) is None:
            keys = tuple(sorted(self._cluster.budgets.matching(meta.namespace, meta.labels)))
            if first or len(self._of_replicas) >= _MOST_SHAPES:
                self._budgets[pod.key] = keys
            else:
                self._of_replicas[pod.shape] = meta.labels, keys
        return keys

    def ready_pods_by_budget(self, pods: Iterable[Pod]) -> Counter[str]:
        return Counter(key for pod in pods if pod.ready for key in self.of(pod))

    def status(self, key: str) -> PdbStatus:
        if key not in self._statuses:
            budget = self._cluster.all(PodDisruptionBudget)[key]
            self._statuses[key] = status_of(self._cluster, budget)
            self._healthy[key] = sum(map(self._is_healthy, pods_under(self._cluster, budget)))
        return self._statuses[key]

    def healthy(self, key: str) -> int:
        self.status(key)
        return self._healthy[key]

    def allowed(self, key: str) -> int:
        if (allowed := self._allowed.get(key)) is None:
            allowed = self._allowed[key] = self.status(key).allowed(self._healthy[key])
        return allowed

    def count_pods(self, budget: PodDisruptionBudget, test: PodTest) -> int:
        """How many of the budget's pods pass the test. It is cached until the cluster changes, as each pod may ask."""
        cluster, key = self._cluster, (budget.key, test)
        revision = cluster.revision.total()
        if key not in self._counts or self._counts[key][0] != revision:
            self._counts[key] = revision, sum(test(cluster, pod) for pod in pods_under(cluster, budget))
        return self._counts[key][1]

    def spends(self, pod: Pod) -> bool:
        """Whether the pod's eviction needs one of the disruptions that its budget allows."""
        keys = self.of(pod)
        if not keys or pod.phase == "Pending" or pod.finished or pod.terminating:
            return False
        if pod.ready or len(keys) > 1:
            return True
        policy = self._cluster.all(PodDisruptionBudget)[keys[0]].spec.unhealthy_pod_eviction_policy
        status = self.status(keys[0])
        return not (policy == "AlwaysAllow" or self._healthy[keys[0]] >= status.desired > 0)

    def may_evict(self, pod: Pod) -> bool:
        """Whether the Eviction API would accept. It refuses a pod under two budgets even if both allow it."""
        return self.lets_any_go(self.of(pod)) or not self.spends(pod)

    def lets_any_go(self, budgets: tuple[str, ...]) -> bool:
        """Whether a pod under exactly these budgets may be evicted, whatever its own state."""
        return not budgets or (len(budgets) == 1 and self.allowed(budgets[0]) > 0)

    def may_evict_all(self, pods: list[Pod]) -> bool:
        needed = Counter(key for pod in pods if self.spends(pod) for key in self.of(pod))
        return all(map(self.may_evict, pods)) and all(self.allowed(key) >= count for key, count in needed.items())

    def evicting(self, pod: Pod) -> None:
        self._count(pod, -1)
        self.asked_to_leave.add(pod.key)

    def not_evicted(self, key: str) -> None:
        if key in self.asked_to_leave:
            self.asked_to_leave.remove(key)
            self._count(self._cluster.all(Pod)[key], 1)

    def _is_healthy(self, pod: Pod) -> bool:
        return is_healthy(pod) and not (self.asked_to_leave and pod.key in self.asked_to_leave)

    def _count(self, pod: Pod, change: int) -> None:
        if self._is_healthy(pod):
            for key in self.of(pod):
                self._healthy[key] += change
                self._allowed.pop(key, None)
