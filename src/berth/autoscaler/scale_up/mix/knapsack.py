"""Finds the most valuable pods for one node of each type, by a beam search that also bounds what it passes over."""

from typing import NamedTuple

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.mix.program import Program
from berth.cluster.index.arrays import Floats, Ints

_JITTER = 1e-4
_MOST_CANDIDATES = 2**21  # in one step, over all node types. The beam narrows where a node takes thousands of pods


class Packings(NamedTuple):
    pods: Ints  # by node type, then try, then class; the best try first
    most: Floats  # by node type: no node's pods are worth more


class Knapsack:
    """Packs single nodes with a problem's pods, for one set of values after another."""

    def __init__(self, problem: Problem) -> None:
        suited, total = problem.feasible.T & (problem.counts > 0), problem.counts @ problem.amounts
        capacity = np.array([problem.usable_capacity(each, row.nonzero()[0]) for each, row in enumerate(suited)])
        used = np.asarray((total > capacity).any(axis=0))
        used[0] = True  # so that there is a dimension even if all the pods fit on any node
        self._amounts, self._capacity = problem.amounts[:, used], capacity.clip(0, total)[:, used]
        self._clashes = problem.clashes(np.arange(len(problem.counts)))
        most = np.where(self._clashes.diagonal(), problem.counts.clip(max=1), problem.counts) * problem.feasible.T
        on_one_node = [_fitting(self._capacity, *each) for each in zip(self._amounts, most.T, strict=True)]
        self._most_pods = np.array(on_one_node, dtype=np.int64).T  # by type and class
        self._shares = self._amounts / self._capacity.clip(min=1)[:, None]
        largest = self._capacity.max(axis=0).clip(min=1)
        self._order = np.argsort(-(self._amounts / largest).max(axis=1), kind="stable")
        self._rng = np.random.default_rng(0)
        self._fractional = Program(self._most_pods.size)
        self._fractional.bound_columns(self._most_pods.ravel().astype(np.float64))
        for columns, shares in zip(np.arange(most.size).reshape(most.shape), self._shares, strict=True):
            for in_dimension in shares.T:
                self._fractional.add_row(columns, in_dimension.clip(max=1), most=1)

    def pack(self, values: Floats, node_types: Ints, width: int) -> Packings:
        """Decides one class at a time, largest first, and keeps the `width` partial packings that promise most."""
        most_pods, shares = self._most_pods[node_types], self._shares[node_types]
        width = min(width, max(1, _MOST_CANDIDATES // (1 + len(node_types) * int(most_pods.max(initial=0)))))
        order = [each for each in self._order.tolist() if values[each] > 0 and most_pods[:, each].any()]
        # At any rates for capacity, a node is worth at most its capacity plus what its pods are worth beyond theirs.
        rates = self._rates(values)[:, node_types]
        surplus = values - np.einsum("rtd,tcd->rtc", rates, shares)
        to_come = surplus.clip(min=0) * most_pods
        promise = (rates.sum(axis=2) + to_come.sum(axis=2))[:, :, None]  # by rates, type and try
        free, each_type = self._capacity[node_types][:, None], np.arange(len(node_types))[:, None]
        pods = np.zeros((len(node_types), 1, len(values)), dtype=np.int64)
        passed_over = np.zeros(len(node_types))
        for pod_class in order:
            amounts = self._amounts[pod_class]
            room = _fitting(free, amounts, most_pods[:, pod_class, None])
            if self._clashes[pod_class].any():
                room[pods[:, :, self._clashes[pod_class]].any(axis=2)] = 0
            counts = np.arange(int(room.max()) + 1)
            gain = surplus[:, :, pod_class, None] * counts - to_come[:, :, pod_class, None]
            bounds = (promise[:, :, :, None] + gain[:, :, None]).min(axis=0)
            bounds = np.where(counts <= room[:, :, None], bounds, -np.inf).reshape(len(node_types), -1)
            # Many promise the same. Drawing lots keeps the tries varied, and it only raises a bound.
            bounds *= 1 + _JITTER * self._rng.random(bounds.shape[1])
            ranked = np.argsort(-bounds, axis=1, kind="stable")
            if ranked.shape[1] > width:
                passed_over = np.maximum(passed_over, bounds[each_type[:, 0], ranked[:, width]])
            kept = ranked[:, :width]
            is_possible = bounds[each_type, kept] > -np.inf
            parent, count = kept // len(counts), kept % len(counts) * is_possible
            promise = np.where(is_possible, promise[:, each_type, parent] + gain[:, each_type, count], -np.inf)
            free, pods = free[each_type, parent] - count[:, :, None] * amounts, pods[each_type, parent]
            pods[:, :, pod_class] = count
        worth = pods @ values
        best_first = np.argsort(-worth, axis=1, kind="stable")
        return Packings(pods[each_type, best_first], np.maximum(passed_over, worth.max(axis=1)))

    def _rates(self, values: Floats) -> Floats:
        """Sets of values for a node's capacity, by type and dimension: the best if pods could be cut, and others."""
        self._fractional.minimise(-np.tile(values, len(self._capacity)))
        best = (-self._fractional.duals).clip(min=0).reshape(self._capacity.shape)
        step = best.sum(axis=1, keepdims=True) * np.eye(self._capacity.shape[1])[:, None]
        shifted = [best * keep + step * shift for keep, shift in ((0.9, 0.1), (0.5, 0.6))]
        return np.concatenate([np.array([best, best * 0.8, best * 0]), *shifted])


def _fitting(free: Floats, amounts: Floats, most: Ints) -> Floats:
    """How many pods of one class fit, up to `most`. The last axis of `free` is the dimension."""
    fitting = np.full(free.shape[:-1], most, dtype=np.float64)
    for dimension in np.flatnonzero(amounts).tolist():
        np.minimum(fitting, np.floor(free[..., dimension] / amounts[dimension]), out=fitting)
    return fitting
