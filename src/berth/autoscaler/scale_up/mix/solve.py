"""Turns the relaxation into whole nodes: fill some, solve again for what is left, and finish exactly."""

from collections import Counter

import numpy as np

from berth.autoscaler.scale_up.mix.coarse import coarsen
from berth.autoscaler.scale_up.mix.exact import Cover, all_patterns
from berth.autoscaler.scale_up.mix.filling import fillings
from berth.autoscaler.scale_up.mix.problem import PackedNode, Problem
from berth.autoscaler.scale_up.mix.refine import refine
from berth.autoscaler.scale_up.mix.relaxation import Fractional, Relaxation
from berth.cluster.index.arrays import Floats, Ints
from berth.progress import Progress

_MOST_ROUNDS = 80
_MOST_FILLINGS = 1200  # whatever pods are left after these get their nodes from the greedy search
_PART_A_ROUND = 0.35  # of the nodes that the relaxation buys
_FILLINGS_A_ROUND = 4  # for each node type; large plans take more nodes from each filling instead
_EXACT_ENDING = 16  # pods
_MANY_TYPES = 64


def solve(problem: Problem, progress: Progress) -> list[PackedNode]:
    packing = _Packing(problem)
    if not packing.finish_exactly():
        packing.follow_relaxation(progress)
    elif packing.is_proven:
        return packing.packed_nodes
    return refine(problem, packing.packed_nodes, progress)


class _Packing:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._left = problem.counts.copy()
        self._limits = problem.types.limits.copy()
        self._rng = np.random.default_rng(0)
        self._fillings = 0
        self.packed_nodes: list[PackedNode] = []
        self.is_proven = True  # whether the exact ending found the cheapest nodes for its pods

    def finish_exactly(self) -> bool:
        rest = self._problem.remainder(self._left.copy(), self._limits.copy())
        packed_nodes = []
        if patterns := all_patterns(rest):
            cover = Cover(rest, patterns, all_pods=False)
            packed_nodes, self.is_proven = cover.best(), cover.is_proven
        for packed in sorted(
            packed_nodes, key=lambda packed: (rest.types.tier[packed.node_type], rest.types.cost[packed.node_type] > 0)
        ):
            pods = Counter(
                {
                    pod_class: min(count, int(self._left[pod_class]))
                    for pod_class, count in Counter(packed.classes).items()
                }
            )
            self._take(packed.node_type, np.array(list(pods.elements()), dtype=np.int64))
        return patterns is not None

    def follow_relaxation(self, progress: Progress) -> None:
        problem = self._problem
        coarse, merged = coarsen(problem, round_down=False)
        relaxation, total = Relaxation(coarse, all_pods=False), int(problem.counts.sum())
        for _ in range(_MOST_ROUNDS):
            progress("Looking for a cheaper mix", total - int(self._left.sum()), total)
            counts = np.bincount(merged, self._left).astype(np.int64)
            fractional, before = relaxation.solve(counts, self._limits), len(self.packed_nodes)
            if fractional is None:
                return
            part = self._left / counts[merged].clip(min=1)
            self._round(Fractional(fractional.nodes, fractional.pods[merged] * part[:, None], fractional.worth[merged]))
            if self._left.sum() <= _EXACT_ENDING and self.finish_exactly():
                return
            if len(self.packed_nodes) == before or self._fillings > _MOST_FILLINGS:
                return

    def _round(self, fractional: Fractional) -> None:
        before = len(self.packed_nodes)
        for node_type in np.lexsort((-fractional.nodes, self._problem.types.tier)).tolist():
            if fractional.nodes[node_type] > 1 - 1e-6:
                self._fill(node_type, max(1, int(fractional.nodes[node_type] * _PART_A_ROUND)), fractional)
        if len(self.packed_nodes) == before:
            self._fill_best_fraction(fractional)

    def _fill(self, node_type: int, nodes: int, fractional: Fractional) -> None:
        sent, worth, goal = (
            fractional.pods[:, node_type].copy(),
            self._worth(node_type, fractional),
            len(self.packed_nodes) + nodes,
        )
        at_once = -(-nodes // _FILLINGS_A_ROUND)
        while len(self.packed_nodes) < goal and (tries := self._tries(node_type, sent, worth)):
            enough = min(goal, len(self.packed_nodes) + at_once)
            for _, classes in tries[: 2 * at_once]:
                while len(self.packed_nodes) < enough and self._take(node_type, classes):
                    np.subtract.at(sent, classes, 1)
                    if (sent[classes] < 1).any():
                        break
            sent = sent.clip(min=0)

    def _fill_best_fraction(self, fractional: Fractional) -> None:
        """Adds the one node that is worth most for its cost, when the relaxation wants no whole node."""
        types, best = self._problem.types, []
        # Among many types, those that the relaxation buys are enough: levelling finds a smaller one afterwards.
        is_tried = (fractional.nodes > 1e-9) | (len(types.cost) <= _MANY_TYPES)
        for node_type in np.flatnonzero(is_tried).tolist():
            for worth, classes in self._tries(
                node_type, fractional.pods.sum(axis=1), self._worth(node_type, fractional)
            )[:1]:
                best.append((types.tier[node_type], types.cost[node_type] / worth, node_type, classes))
        if best:
            self._take(*min(best, key=lambda entry: entry[:3])[2:])

    def _worth(self, node_type: int, fractional: Fractional) -> Floats:
        """What a pod of each class is worth on this type. A free one gets a little, or it would be left to last."""
        worth = fractional.worth[:, node_type]
        shares = self._problem.shares(node_type, np.arange(len(worth))).max(axis=1)
        node_worth = float(worth @ fractional.pods[:, node_type]) / max(fractional.nodes[node_type], 1e-9)
        return np.where(worth > -1e-7, worth.clip(min=0) + 0.02 * max(node_worth, 1e-6) * shares, 0)

    def _tries(self, node_type: int, sent: Floats, worth: Floats) -> list[tuple[float, Ints]]:
        if not self._problem.within_limits(self._limits)[node_type]:
            return []
        self._fillings += 1
        return fillings(self._problem, node_type, self._left, sent, worth, self._rng)

    def _take(self, node_type: int, classes: Ints) -> bool:
        left = self._left - np.bincount(classes, minlength=len(self._left))
        if not len(classes) or left.min() < 0 or not self._problem.within_limits(self._limits)[node_type]:
            return False
        self._left = left
        self._limits -= self._problem.types.uses[:, node_type]
        self.packed_nodes.append(PackedNode(node_type, tuple(classes.tolist())))
        return True
