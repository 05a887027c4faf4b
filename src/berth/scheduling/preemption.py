"""Chooses the node on which evicting lower-priority pods does the least harm."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from datetime import timedelta
from itertools import islice

import numpy as np

from berth.cluster.index.arrays import Ints, Mask, Rows
from berth.cluster.index.columns import clamped
from berth.cluster.pdb_status import budgets_of, disruptions_allowed
from berth.cluster.state import Cluster
from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.engine import Fit
from berth.scheduling.signature import pod_signature
from berth.scheduling.victims import Eviction, VictimSearch

_ENOUGH_CANDIDATES = 100


class Preemptor:
    """Remembers what its evictions have taken from each budget."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._allowed: dict[str, int] = {}
        self._budgets_spent = 0
        self._charged: dict[str, list[PodDisruptionBudget]] = {}  # by pod
        self._failures: set[Hashable] = set()

    def find(self, fit: Fit) -> Eviction | None:
        state = fit.state
        priority = state.shape.priority
        if fit.hold or state.shape.spec.preemption_policy == "Never" or awaits_victims(fit):
            return None
        if min(self._cluster.occupancy.priorities, default=priority) >= priority:
            return None
        rows, other_reasons = _candidate_rows(fit)
        # Failures are remembered by signature, or replicas that no eviction helps would each search every node.
        unsignable = any(not plugin.signable and found.nodes[rows].any() for plugin, found in fit.rejections)
        question = None if unsignable or len(rows) < _ENOUGH_CANDIDATES else (pod_signature(state), rows.tobytes())
        if question in self._failures:
            return None
        eviction = min(self._candidates(fit, rows, other_reasons), key=_harm, default=None)
        if question and not eviction:
            self._failures.add(question)
        return eviction

    def forget_failures(self) -> None:
        """Call when the cluster has changed."""
        self._failures.clear()

    def _candidates(self, fit: Fit, rows: Ints, other_reasons: Mask) -> list[Eviction]:
        state, search = fit.state, VictimSearch(fit, self._over_budget)

        def search_on(rows: Ints) -> Iterator[Eviction]:
            for row in rows:
                if eviction := search.on(state.nodes.at(row), short_of_resources_only=not other_reasons[row]):
                    yield eviction

        found = list(islice(search_on(rows), _ENOUGH_CANDIDATES))
        if len(found) == _ENOUGH_CANDIDATES and all(eviction.over_budget for eviction in found):
            rest = rows[np.flatnonzero(rows == state.nodes.infos[found[-1].node].row)[0] + 1 :]
            for eviction in search_on(rest[self._may_keep_budgets(state)[rest]]):
                found.append(eviction)
                if not eviction.over_budget:
                    break
        return found

    def _may_keep_budgets(self, state: CycleState) -> Mask:
        """Nodes that would have the room even if every pod under a spent budget stayed."""

        def may_go(pod: Pod) -> bool:
            return all(self._allowance(budget) > 0 for budget in self._budgets_charged(pod))

        _, *room = _room_without_lower(state, (self, self._budgets_spent), may_go)
        return _enough(state, room)

    def spend(self, victims: list[Pod]) -> list[PodDisruptionBudget]:
        """Call before the victims leave the cluster. Returns the budgets that they break."""
        broken = {}
        for victim in victims:
            for budget in self._budgets_charged(victim):
                self._allowed[budget.key] = self._allowance(budget) - 1
                self._budgets_spent += self._allowed[budget.key] == 0
                if self._allowed[budget.key] < 0:
                    broken[budget.key] = budget
        return list(broken.values())

    def _over_budget(self, pods: list[Pod]) -> set[str]:
        charged: Counter[str] = Counter()
        over = set()
        for pod in pods if self._cluster.all(PodDisruptionBudget) else ():
            for budget in self._budgets_charged(pod):
                charged[budget.key] += 1
                if charged[budget.key] > self._allowance(budget):
                    over.add(pod.key)
        return over

    def _budgets_charged(self, pod: Pod) -> list[PodDisruptionBudget]:
        key = pod.key
        if key not in self._charged:
            budgets = [] if pod.terminating else budgets_of(self._cluster, pod)
            self._charged[key] = [budget for budget in budgets if pod.name not in budget.status.disrupted_pods]
        return self._charged[key]

    def _allowance(self, budget: PodDisruptionBudget) -> int:
        if budget.key not in self._allowed:
            self._allowed[budget.key] = disruptions_allowed(self._cluster, budget)
        return self._allowed[budget.key]


def awaits_victims(fit: Fit) -> bool:
    """Whether the pod has already preempted, and its victims are still on their way out."""
    pod = fit.state.pod
    info = fit.state.nodes.infos.get(pod.nominated_node)
    if info is None or fit.hold or not _resolvable(fit)[info.row]:
        return False
    return any(
        other.terminating and other.preempted and other.shape.priority < pod.shape.priority
        for other in info.pods.values()
    )


def _resolvable(fit: Fit) -> Mask:
    resolvable = fit.state.nodes.present.copy()
    for _, rejection in fit.rejections:
        resolvable &= ~rejection.nodes | rejection.resolvable
    return resolvable


def _candidate_rows(fit: Fit) -> tuple[Ints, Mask]:
    """Rows worth searching, most promising first; and where more than resources is in the way."""
    state = fit.state
    lowest_priority, *room = _room_without_lower(state)
    candidates = _resolvable(fit) & (lowest_priority < state.shape.priority) & _enough(state, room)
    other_reasons = state.nodes.marking([])
    for plugin, rejection in fit.rejections:
        if not plugin.sums_requests:
            other_reasons |= rejection.nodes
    (rows,) = candidates.nonzero()
    return rows[np.lexsort((state.nodes.name_rank[rows], lowest_priority[rows]))], other_reasons


def _enough(state: CycleState, room: list[Ints]) -> Mask:
    amounts = state.shape.requests.values()
    return np.asarray(np.all([free >= amount for free, amount in zip(room, amounts, strict=True)], axis=0))


def _room_without_lower(state: CycleState, key: Hashable = None, may_go: Callable[[Pod], bool] | None = None) -> Ints:
    """Each node's lowest priority, then what it would have free of each resource with all lower pods gone.

    `may_go` narrows those pods, and `key` names what its answers depend on.
    """
    nodes, priority, resources = state.nodes, state.shape.priority, tuple(state.shape.requests)

    def compute(rows: Rows) -> Ints:
        table = np.zeros((1 + len(resources), nodes.size if isinstance(rows, slice) else len(rows)), dtype=np.int64)
        for column, info in enumerate(nodes.each(rows)):
            lower = [
                pod.shape for pod in info.pods.values() if pod.shape.priority < priority and (not may_go or may_go(pod))
            ]
            freed = (info.free(name) + sum(shape.requests.get(name, 0) for shape in lower) for name in resources)
            table[:, column] = (min((shape.priority for shape in lower), default=priority), *map(clamped, freed))
        return table

    return nodes.derived((_room_without_lower, key, priority, resources), compute)


def _harm(eviction: Eviction) -> tuple[int, int, int, int, timedelta, str]:
    """kube-scheduler's order: budgets broken, top priority, summed priorities, victims, and then the youngest."""
    first, victims = eviction.victims[0], eviction.victims
    summed = sum(victim.shape.priority + 2**31 for victim in victims)
    age = END_OF_TIME - (first.start_time or END_OF_TIME)
    return eviction.over_budget, first.shape.priority, summed, len(victims), age, eviction.node
