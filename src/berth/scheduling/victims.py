"""Finds the fewest and least important pods that must leave one node for a pod to fit there."""

from collections.abc import Callable, Collection
from datetime import datetime
from typing import NamedTuple

from berth.cluster.index.node_info import NodeInfo
from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import Fit, evaluate
from berth.scheduling.framework import Filters
from berth.scheduling.nominees import nominees_ahead

ViolatingPdbs = Callable[[list[Pod]], set[str]]
"""Given pods in the order of their eviction, the keys of those whose eviction would violate a PodDisruptionBudget."""


class Eviction(NamedTuple):
    """The pods to preempt on one node."""

    node: str
    victims: list[Pod]  # most important first
    pdb_violations: int


def importance(pod: Pod) -> tuple[int, datetime, str]:
    """Sorts pods with the most important first: highest priority, then earliest start."""
    return -pod.shape.priority, pod.start_time or END_OF_TIME, pod.key


class VictimSearch:
    """Selects victims for one pod, node by node.

    Most pods matter only for their requests, which it sums. It runs the filters for those that a plugin finds relevant.
    """

    def __init__(self, fit: Fit, violating_pdbs: ViolatingPdbs, spared: Collection[str] = ()) -> None:
        """`spared` has the keys of pods that must stay, whatever their priority."""
        state, filters = fit.state, fit.plugins.filters[Filters.BESIDES_REQUESTS]
        self._cluster, self._pod, self._requests = state.cluster, state.pod, state.requests
        self._violating_pdbs, self._spared = violating_pdbs, spared
        self._relevance_tests = [test for plugin in filters if (test := plugin.relevant_pods(state))]
        self.needs_other_pods = any(plugin.needs_other_pods(state) for plugin in filters)

    def on(self, info: NodeInfo, short_of_resources_only: bool) -> Eviction | None:
        cluster, pod = self._cluster, self._pod
        lower = [other for other in info.pods.values() if other.shape.priority < pod.shape.priority]
        lower = [other for other in lower if other.key not in self._spared] if self._spared else lower
        # Filters that pass now still pass after evictions, unless the pod needs other pods near it.
        simple = short_of_resources_only and not self.needs_other_pods
        relevant = {} if simple else {other.key: other for other in lower if self._is_relevant(other)}
        if not (relevant or short_of_resources_only):
            return None
        spare = self._spare_without(info, lower)
        if min(spare.values()) < 0:
            return None
        lower.sort(key=importance)
        violating = self._violating_pdbs(lower)
        victims = []
        with cluster.what_if():
            for key in relevant:
                cluster.delete(Pod, key)
            if relevant and not self._fits(info):
                return None
            # Put back as many as can stay: first those that a PDB protects, then by importance.
            for other in sorted(lower, key=lambda other: other.key not in violating) if violating else lower:
                after = {name: amount - other.shape.requests.get(name, 0) for name, amount in spare.items()}
                if min(after.values()) >= 0 and (
                    not relevant or other.key not in relevant or self._put_back(other, info)
                ):
                    spare = after
                else:
                    victims.append(other)
        victims.sort(key=importance)
        return Eviction(info.name, victims, len(self._violating_pdbs(victims))) if victims else None

    def _spare_without(self, info: NodeInfo, leaving: list[Pod]) -> dict[str, int]:
        ahead = nominees_ahead(self._cluster, self._pod, info.name)
        return {
            name: info.free(name)
            - amount
            + sum(other.shape.requests.get(name, 0) for other in leaving)
            - sum(other.shape.requests.get(name, 0) for other in ahead)
            for name, amount in self._requests.items()
        }

    def _is_relevant(self, other: Pod) -> bool:
        """Whether any filter cares about the other pod for more than its requests."""
        return any(test(other) for test in self._relevance_tests)

    def _fits(self, info: NodeInfo) -> bool:
        return bool(evaluate(self._cluster, self._pod, Filters.BESIDES_REQUESTS).feasible[info.row])

    def _put_back(self, other: Pod, info: NodeInfo) -> bool:
        with self._cluster.what_if() as trial:
            self._cluster.upsert(other)
            if self._fits(info):
                trial.keep()
        return trial.kept
