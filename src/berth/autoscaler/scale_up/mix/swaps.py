"""Fits pods into nodes that are given: overfills them at first, and swaps pods until none is overfilled."""

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Problem
from berth.cluster.index.arrays import Floats, Ints

_MOST_TRIED = 6  # pods of the overfilled node, in one step
_MOST_WORK = 25_000_000  # numbers compared
_STEP_WORK = 10_000  # what a step costs beyond the numbers that it compares
_STEPS_FOR_A_POD = 20
_RAISE, _FADE, _MOST_WEIGHT = 2.5, 0.99, 1e5


class Swaps:
    """One search. The excess of a node that no swap helps weighs ever more, until a swap passes it on to another."""

    def __init__(self, problem: Problem, node_types: Ints) -> None:
        self._problem, self._node_types = problem, node_types
        self._classes = np.repeat(np.arange(len(problem.counts)), problem.counts)
        conflicts = _conflicts_as_amounts(problem)
        amounts = np.hstack((problem.amounts, conflicts))[self._classes].T
        capacity = np.vstack((problem.types.capacity[node_types].T, np.ones((conflicts.shape[1], len(node_types)))))
        is_scarce = amounts.sum(axis=1) > capacity.min(axis=1).clip(min=0)
        amounts, self._capacity = amounts[is_scarce], capacity[is_scarce].clip(0, amounts[is_scarce].sum(1)[:, None])
        self._unit_weights = (np.count_nonzero(amounts, axis=1) / amounts.sum(axis=1))[:, None]
        # After the pods comes an empty place on each node, to swap with which is a move.
        self._amounts = np.hstack((amounts, np.zeros_like(self._capacity)))  # by dimension and pod
        suits = problem.feasible[np.ix_(self._classes, node_types)]
        self._suits = np.vstack((suits, np.ones((len(node_types),) * 2, dtype=np.bool_)))  # by pod and node
        self._node_of = np.append(np.zeros_like(self._classes), np.arange(len(node_types)))
        self._excess = -self._capacity  # by dimension and node; negative where there is room
        self._weights = self._unit_weights * np.ones(len(node_types))
        self._rng = np.random.default_rng(0)

    def patterns(self) -> list[Ints] | None:
        """A pattern for each node that gets pods, or None if the search gives up."""
        if not self._suits.any(axis=1).all():
            return None
        self._spread()
        work = min(_MOST_WORK, len(self._classes) * _STEPS_FOR_A_POD * _STEP_WORK)
        while len(overfilled := np.flatnonzero((self._excess > 0).any(axis=0))):
            if (work := work - self._relieve(overfilled[self._rng.integers(len(overfilled))]) - _STEP_WORK) < 0:
                return None
        pods = np.zeros((len(self._node_types), len(self._problem.counts)), dtype=np.int64)
        np.add.at(pods, (self._node_of[: len(self._classes)], self._classes), 1)
        return list(np.column_stack((self._node_types, pods))[pods.any(axis=1)])

    def rebalanced(self) -> Ints | None:
        """After a search has failed: the same nodes, but one of them changed to a like type that was harder to fill.

        Like types cost the same, as one instance type in several zones does. None if no two of them are in use.
        """
        node_types, levels = self._node_types, self._problem.types.price_level
        weights = np.log(self._weights / self._unit_weights).max(axis=0, initial=0)
        strain = np.bincount(node_types, weights)[node_types] / np.bincount(node_types)[node_types]
        gains = (strain - strain[:, None]) * (levels[node_types] == levels[node_types, None])
        easiest, hardest = divmod(int(gains.argmax()), len(node_types))
        return np.append(np.delete(node_types, easiest), node_types[hardest]) if gains.any() else None

    def _spread(self) -> None:
        """Places the pods with the fewest nodes first, and then the largest, each where it adds the least excess.

        A node that costs nothing counts as full while it is empty, since there may be many more than are needed.
        """
        count = len(self._classes)
        sizes = self._amounts[:, :count] * self._unit_weights
        is_wanted = self._problem.types.cost[self._node_types] > 0
        for pod in np.lexsort((-sizes.max(axis=0, initial=0), self._suits[:count].sum(axis=1))).tolist():
            after = self._excess + self._amounts[:, pod, None]
            added = ((after.clip(min=0) - self._excess.clip(min=0)) * self._weights).sum(axis=0)
            fullness = sizes[:, pod] @ (after / self._capacity.clip(min=1)) * is_wanted
            self._node_of[pod] = node = np.where(self._suits[pod], 100 * added + fullness, np.inf).argmin()
            self._excess[:, node], is_wanted[node] = after[:, node], True

    def _relieve(self, node: int) -> int:
        """Makes the best swap of one of the node's pods, if that lowers the weighted excess. Returns its work."""
        node_of, excess, weights = self._node_of, self._excess, self._weights
        own = self._rng.permutation(np.flatnonzero(node_of[: len(self._classes)] == node))[:_MOST_TRIED]
        gain = self._amounts[:, None] - self._amounts[:, own, None]  # of this node, by dimension, own pod and other
        penalty = (np.maximum(excess, 0) * weights).sum(axis=0)
        change = np.einsum("dij,d->ij", np.maximum(excess[:, node, None, None] + gain, 0), weights[:, node])
        change += np.einsum("dij,dj->ij", np.maximum(excess[:, None, node_of] - gain, 0), weights[:, node_of])
        change -= penalty[node] + penalty[node_of]
        change[~(self._suits[own][:, node_of] & self._suits[:, node] & (node_of != node))] = np.inf
        mine, other = divmod(int(change.argmin()), len(node_of))
        if change[mine, other] < -1e-9:
            excess[:, node] += gain[:, mine, other]
            excess[:, node_of[other]] -= gain[:, mine, other]
            node_of[own[mine]] = node_of[other]
            if other < len(self._classes):
                node_of[other] = node
        else:
            fade = min(_FADE, _MOST_WEIGHT / (weights / self._unit_weights).max())
            self._weights = self._unit_weights + (weights - self._unit_weights) * fade
            self._weights[excess[:, node] > 0, node] *= _RAISE
        return int(gain.size)


def _conflicts_as_amounts(problem: Problem) -> Floats:
    """By class, a dimension for each conflict, of which a node has 1. That is too strict for a one-sided conflict."""
    forbidden = {each for own in problem.conflicts for each in own.forbids}
    shared = sorted(forbidden.intersection(each for own in problem.conflicts for each in own.carries))
    involved = (own.forbids | own.carries for own in problem.conflicts)
    return np.array([[each in own for each in shared] for own in involved], np.float64)
