"""Chooses the node on which evicting lower-priority pods does the least harm."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from berth.cluster.index.arrays import Ints, Mask, Rows
from berth.cluster.index.columns import clamped
from berth.cluster.pdb_status import budgets_of, disruptions_allowed
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.engine import Fit
from berth.scheduling.harm import Harm, HarmBounds, harm
from berth.scheduling.signature import pod_signature
from berth.scheduling.victims import Eviction, VictimSearch

_ENOUGH_CANDIDATES = 100


class Preemptor:
    """Finds victims for pods that fit nowhere, and counts what they take from each PodDisruptionBudget."""

    def __init__(
        self, cluster: Cluster, leaving: Mapping[str, Mapping[str, Pod]] | None = None, spared: Sequence[Pod] = ()
    ) -> None:
        """`leaving` has earlier victims, by namespace and key, which the status of their PDBs may not show yet.

        The `spared` pods are never chosen.
        """
        self._cluster = cluster
        self._leaving = leaving or {}
        self._spared = {pod.key for pod in spared}
        self._nodes_with_spared = {pod.node_name for pod in spared}  # where HarmBounds may promise victims in vain
        self._allowed: dict[str, int] = {}
        self._pdbs_exhausted = 0
        self._charged: dict[str, list[PodDisruptionBudget]] = {}  # by pod
        self._failures: set[Hashable] = set()

    def find(self, fit: Fit, among: Mask | None = None) -> Eviction | None:
        """The node, of all or of those given, and the victims that would let the pod fit. It evicts nothing."""
        state = fit.state
        if not self._may_preempt(fit) or awaits_victims(fit):
            return None
        rows, other_reasons = _candidate_rows(fit)
        rows = rows if among is None else rows[among[rows]]
        # Failures are remembered by signature, or replicas that no eviction helps would each search every node.
        unsignable = any(not plugin.signable and found.nodes[rows].any() for plugin, found in fit.rejections)
        cache_key = None if unsignable or len(rows) < _ENOUGH_CANDIDATES else (pod_signature(state), rows.tobytes())
        if cache_key in self._failures:
            return None
        eviction = self._least_harmful(fit, rows, other_reasons)
        if cache_key and not eviction:
            self._failures.add(cache_key)
        return eviction

    def nodes_with_victims(self, fit: Fit, among: Mask) -> Mask:
        """Those of the nodes on which evicting lower-priority pods would let the pod fit."""
        nodes = fit.state.nodes
        if not (self._may_preempt(fit) and (among & resolvable_nodes(fit)).any()):
            return nodes.mask_of([])
        rows, other_reasons = _candidate_rows(fit)
        search = VictimSearch(fit, self._violating_pdbs, self._spared)
        found = [row for row in rows[among[rows]] if search.on(nodes.at(row), not other_reasons[row])]
        return nodes.mask_of(found)

    def _may_preempt(self, fit: Fit) -> bool:
        shape = fit.state.shape
        if fit.pre_filter_reason or shape.spec.preemption_policy == "Never" or not fit.state.args.preempts:
            return False
        return min(self._cluster.occupancy.priorities, default=shape.priority) < shape.priority

    def forget_failures(self) -> None:
        """Forgets the pods for which no victims were found. Call it when the cluster has changed."""
        self._failures.clear()

    def _least_harmful(self, fit: Fit, rows: Ints, other_reasons: Mask) -> Eviction | None:
        """The best of the first nodes that have victims, and of later ones while all violate a PDB."""
        state, nodes = fit.state, fit.state.nodes
        search, bounds = VictimSearch(fit, self._violating_pdbs, self._spared), HarmBounds(state)
        found: list[Eviction] = []
        unsearched: list[tuple[Harm, int]] = []
        looked_at = 0
        while looked_at < len(rows) and len(found) + len(unsearched) < _ENOUGH_CANDIDATES:
            row = int(rows[looked_at])
            looked_at += 1
            if other_reasons[row] or search.needs_other_pods or nodes.at(row).name in self._nodes_with_spared:
                if eviction := search.on(nodes.at(row), not other_reasons[row]):
                    found.append(eviction)
            elif bound := bounds.on(nodes.at(row)):
                unsearched.append((bound, row))
        best = min(found, key=harm, default=None)
        for bound, row in sorted(unsearched):
            if best and harm(best) < bound:
                break
            best = _better(best, search.on(nodes.at(row), short_of_resources_only=True))
        if best and best.pdb_violations and len(rest := rows[looked_at:]):
            for row in rest[self._may_respect_pdbs(state)[rest]]:
                best = _better(best, search.on(nodes.at(row), not other_reasons[row]))
                if best and not best.pdb_violations:
                    break
        return best

    def _may_respect_pdbs(self, state: CycleState) -> Mask:
        """The nodes that would have the resources even if every pod whose PDB allows no disruption stayed."""

        def may_go(pod: Pod) -> bool:
            return all(self._allowance(budget) > 0 for budget in self._pdbs_of(pod))

        _, *free = free_without_lower(state, (self, self._pdbs_exhausted), may_go)
        return _enough(state, free)

    def charge_pdbs(self, victims: list[Pod]) -> list[PodDisruptionBudget]:
        """Charges the victims to their PDBs, and returns those that they violate. Call it before they are deleted."""
        broken = {}
        for victim in victims:
            for budget in self._pdbs_of(victim):
                self._allowed[budget.key] = self._allowance(budget) - 1
                self._pdbs_exhausted += self._allowed[budget.key] == 0
                if self._allowed[budget.key] < 0:
                    broken[budget.key] = budget
        return list(broken.values())

    def _violating_pdbs(self, pods: list[Pod]) -> set[str]:
        left: dict[str, int] = {}
        over = set()
        for pod in pods if self._cluster.all(PodDisruptionBudget) else ():
            for budget in self._pdbs_of(pod):
                key = budget.key
                left[key] = (left[key] if key in left else self._allowance(budget)) - 1
                if left[key] < 0:
                    over.add(pod.key)
        return over

    def _pdbs_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        key = pod.key
        if key not in self._charged:
            pod = self._leaving.get(pod.metadata.namespace, {}).get(key, pod)
            budgets = [] if pod.terminating else budgets_of(self._cluster, pod)
            self._charged[key] = [budget for budget in budgets if pod.name not in budget.status.disrupted_pods]
        return self._charged[key]

    def _allowance(self, budget: PodDisruptionBudget) -> int:
        if budget.key not in self._allowed:
            leaving = self._leaving.get(budget.metadata.namespace, {}).values()
            taken = sum(each is budget for pod in leaving for each in self._pdbs_of(pod))
            self._allowed[budget.key] = disruptions_allowed(self._cluster, budget) - taken
        return self._allowed[budget.key]


def awaits_victims(fit: Fit) -> bool:
    """Whether the pod has already preempted, and its victims are still on their way out."""
    pod = fit.state.pod
    info = fit.state.nodes.infos.get(pod.nominated_node)
    if info is None or fit.pre_filter_reason or not resolvable_nodes(fit)[info.row]:
        return False
    return any(
        other.terminating and other.preempted and other.shape.priority < pod.shape.priority
        for other in info.pods.values()
    )


def resolvable_nodes(fit: Fit) -> Mask:
    """The nodes that nothing but other pods keeps the pod off."""
    resolvable = fit.state.nodes.present.copy()
    for _, rejection in fit.rejections:
        resolvable &= ~rejection.nodes | rejection.resolvable
    return resolvable


def _candidate_rows(fit: Fit) -> tuple[Ints, Mask]:
    """The rows to search for victims, most promising first; and the nodes that lack more than resources."""
    state = fit.state
    lowest_priority, *free = free_without_lower(state)
    candidates = resolvable_nodes(fit) & (lowest_priority < state.shape.priority) & _enough(state, free)
    other_reasons = state.nodes.mask_of([])
    for plugin, rejection in fit.rejections:
        if not plugin.sums_requests:
            other_reasons |= rejection.nodes
    (rows,) = candidates.nonzero()
    return rows[np.lexsort((state.nodes.name_rank[rows], lowest_priority[rows]))], other_reasons


def _enough(state: CycleState, free: list[Ints]) -> Mask:
    amounts = state.requests.values()
    return np.asarray(np.all([left >= amount for left, amount in zip(free, amounts, strict=True)], axis=0))


def free_without_lower(state: CycleState, key: Hashable = None, may_go: Callable[[Pod], bool] | None = None) -> Ints:
    """Each node's lowest priority, then what it would have free of each resource with all lower pods gone.

    `may_go` narrows those pods, and `key` names what its answers depend on.
    """
    nodes, priority, resources = state.nodes, state.shape.priority, tuple(state.requests)

    def compute(rows: Rows) -> Ints:
        table = np.zeros((1 + len(resources), nodes.size if isinstance(rows, slice) else len(rows)), dtype=np.int64)
        for column, info in enumerate(nodes.each(rows)):
            lower = [
                pod.shape for pod in info.pods.values() if pod.shape.priority < priority and (not may_go or may_go(pod))
            ]
            freed = (info.free(name) + sum(shape.requests.get(name, 0) for shape in lower) for name in resources)
            table[:, column] = (min((shape.priority for shape in lower), default=priority), *map(clamped, freed))
        return table

    return nodes.derived((free_without_lower, key, priority, resources), compute)


def _better(one: Eviction | None, other: Eviction | None) -> Eviction | None:
    return min(one, other, key=harm) if one and other else one or other
