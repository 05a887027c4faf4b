"""NodeResourcesFit and NodeResourcesBalancedAllocation: CPU, memory, pod count and extended resources."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

import numpy as np

from berth.cluster.index.arrays import Ints, Mask, Rows, Scores
from berth.cluster.index.columns import clamped
from berth.reason import Reason
from berth.scheduling.copy_limits import CopyLimits, Limit
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.events import Change
from berth.scheduling.framework import JointScorer, Plugin
from berth.scheduling.nominees import free_beside_nominees
from berth.scheduling.plugins.resource_scores import method_for


class NodeResourcesFit(Plugin):
    """Rejects nodes that lack what the pod requests, and prefers the emptiest or the fullest."""

    name = "NodeResourcesFit"
    capacity_codes = ("insufficient-resource", "too-many-pods")
    queueing_hints = {code: [Change.NODE_ADDED_OR_UPDATED, Change.POD_LEFT] for code in capacity_codes}
    sums_requests = True
    reports_all_reasons = True

    def filter(self, state: CycleState) -> list[Rejection]:
        columns = state.nodes.columns
        return [
            Rejection(columns.free(resource) < amount, shortage(resource), resolvable=True)
            for resource, amount in state.requests.items()
        ]

    def copy_limits(self, state: CycleState, own_claims: Collection[str]) -> CopyLimits:
        return resource_limits(state, [state.nodes.columns.free(resource) for resource in state.requests])

    def filter_with_nominees(self, state: CycleState) -> list[Rejection]:
        return [
            Rejection(left < amount, shortage(resource), resolvable=True)
            for (resource, amount), left in zip(state.requests.items(), free_beside_nominees(state), strict=True)
        ]

    def joint_scorer(self) -> JointScorer:
        return _weighted_sum

    def score(self, state: CycleState, feasible: Mask) -> Scores:
        return _both_scores(state)[0]


class NodeResourcesBalancedAllocation(Plugin):
    """Prefers nodes on which the shares of the resources in use would be closest."""

    name = "NodeResourcesBalancedAllocation"

    def joint_scorer(self) -> JointScorer:
        return _weighted_sum

    def score(self, state: CycleState, feasible: Mask) -> Scores | int:
        return _both_scores(state)[1]


def resource_limits(state: CycleState, free: Iterable[Ints]) -> CopyLimits:
    """The copies that each node takes, given what it has free of each resource in `state.requests`."""
    return [
        Limit(shortage(resource), left // clamped(amount))
        for (resource, amount), left in zip(state.requests.items(), free, strict=True)
        if amount
    ]


@lru_cache(maxsize=256)
def shortage(resource: str) -> Reason:
    if resource == "pods":
        return Reason("too-many-pods", "Too many pods", fix="Add nodes, or raise their allocatable pods.")
    return Reason("insufficient-resource", f"Insufficient {resource}", fix="Add nodes, or lower the pod's requests.")


def _both_scores(state: CycleState) -> tuple[Scores, Scores | int]:
    method = method_for(state.config, state.args)
    return method.scores(state.nodes, slice(None), method.asked(state.shape))


def _weighted_sum(state: CycleState, weights: Mapping[str, int]) -> Scores:
    """The sum of both plugins' scores. It is cached, and worked out again only for the nodes that have changed."""
    method, nodes = method_for(state.config, state.args), state.nodes
    asked = method.asked(state.shape)
    both = weights.get(NodeResourcesFit.name, 0), weights.get(NodeResourcesBalancedAllocation.name, 0)

    def compute(rows: Rows) -> Scores:
        fit, balance = method.scores(nodes, rows, asked)
        if both == (1, 1):
            return fit + balance
        total: Scores = np.multiply(fit, both[0], dtype=np.int64) + np.multiply(balance, both[1], dtype=np.int64)
        return total

    return nodes.derived((asked, method.key, both), compute)
