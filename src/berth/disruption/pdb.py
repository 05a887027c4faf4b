"""Tracks each PodDisruptionBudget's status as pods come and go, and predicts the Eviction API's answer."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import filterfalse

from berth.cluster.pdb_status import PdbStatus, is_healthy, pods_under, status_of
from berth.cluster.state import Cluster
from berth.disruption.drain_facts import facts_of
from berth.disruption.pod_change import PodChange
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.workloads import WORKLOAD_KINDS

AFFECTS_PDB_STATUS = (PodDisruptionBudget, *WORKLOAD_KINDS)
PodTest = Callable[[Cluster, Pod], bool]


class PdbTracker:
    """The disruptions that each budget allows, by its key. Tell it of each change outside a what-if.

    It leaves out the moves of any open what-if that began after the tracker was made.
    """

    def __init__(self, cluster: Cluster, asked_to_leave: set[str] | None = None) -> None:
        self._cluster, self._depth = cluster, cluster.open_what_ifs
        self._statuses: dict[str, PdbStatus] = {}
        self._healthy: dict[str, int] = {}  # for the budgets that have a status
        self._allowed: dict[str, int] = {}  # each until its budget's healthy pods change
        self._spent: set[str] = set()  # the budgets that allowed nothing at the last call of `spent`
        self._changed: set[str] = set()  # those that have been read or recounted since then
        self._counts: dict[tuple[str, PodTest], tuple[int, int]] = {}  # each with the cluster's revision
        # Pods whose eviction was requested, and that the cluster does not show as terminating yet.
        self.asked_to_leave = set() if asked_to_leave is None else asked_to_leave

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """For a change to anything but a pod."""
        if isinstance(new or old, AFFECTS_PDB_STATUS):
            self._statuses.clear()
            self._healthy.clear()
            self._allowed.clear()
            self._spent, self._changed = set(), set()
            self._counts.clear()

    def notice_pod(self, change: PodChange) -> None:
        old, new, was_healthy, is_healthy = change.old, change.new, change.was_healthy, change.is_healthy
        if change.key in self.asked_to_leave:
            was_healthy = False
            if not new or change.is_terminating or (old and old.metadata.uid != new.metadata.uid):
                self.asked_to_leave.remove(change.key)
            else:
                is_healthy = False
        if was_healthy:
            self._count(change.old_budgets, -1)
        if is_healthy:
            self._count(change.facts.budgets, 1)

    def of(self, pod: Pod) -> tuple[str, ...]:
        """The keys of the budgets that select the pod."""
        return facts_of(self._cluster, pod).budgets

    def ready_pods_by_budget(self, pods: Iterable[Pod]) -> Counter[str]:
        cluster = self._cluster
        return Counter([key for pod in pods if pod.ready for key in facts_of(cluster, pod).budgets])

    def pods_under(self, key: str) -> list[Pod]:
        pods = pods_under(self._cluster, self._cluster.all(PodDisruptionBudget)[key])
        if not (earlier := self._cluster.earlier_versions(self._depth)):
            return pods
        unmoved = [pod for pod in pods if pod.key not in earlier]
        return unmoved + [pod for pod in earlier.values() if pod and key in self.of(pod)]

    def status(self, key: str) -> PdbStatus:
        if key not in self._statuses:
            budget = self._cluster.all(PodDisruptionBudget)[key]
            pods = self.pods_under(key)
            self._statuses[key] = status_of(self._cluster, budget, pods)
            self._changed.add(key)
            is_counted = self._is_healthy if self.asked_to_leave else is_healthy
            self._healthy[key] = sum(map(is_counted, pods))
        return self._statuses[key]

    def healthy(self, key: str) -> int:
        self.status(key)
        return self._healthy[key]

    def allowed(self, key: str) -> int:
        if (allowed := self._allowed.get(key)) is None:
            allowed = self._allowed[key] = self.status(key).allowed(self._healthy[key])
        return allowed

    def spent(self) -> set[str]:
        """Of the budgets whose `status` has been read, those that allow no disruption now."""
        self._spent -= self._changed
        self._spent.update(filterfalse(self.allowed, self._changed))
        self._changed = set()
        return set(self._spent)

    def count_pods(self, budget: PodDisruptionBudget, test: PodTest) -> int:
        """How many of the budget's pods pass the test. It is cached until the cluster changes, as each pod may ask."""
        cluster, key = self._cluster, (budget.key, test)
        revision = cluster.revision.total()
        if key not in self._counts or self._counts[key][0] != revision:
            self._counts[key] = revision, sum(test(cluster, pod) for pod in self.pods_under(budget.key))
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
        if (key := pod.key) not in self.asked_to_leave:
            self.asked_to_leave.add(key)
            self._count(self.of(pod) if is_healthy(pod) else (), -1)

    def not_evicted(self, key: str) -> None:
        if key in self.asked_to_leave:
            self.asked_to_leave.remove(key)
            self._count(self.of(pod) if is_healthy(pod := self._cluster.all(Pod)[key]) else (), 1)

    def _is_healthy(self, pod: Pod) -> bool:
        return is_healthy(pod) and pod.key not in self.asked_to_leave

    def _count(self, budgets: tuple[str, ...], change: int) -> None:
        for key in budgets:
            if key in self._healthy:
                self._healthy[key] += change
                self._allowed.pop(key, None)
                self._changed.add(key)
