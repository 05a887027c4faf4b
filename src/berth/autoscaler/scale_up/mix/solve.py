"""Turns the relaxation into whole nodes: fill some, solve again for what is left, and finish exactly."""

from collections import Counter

import numpy as np

from berth.autoscaler.scale_up.mix.coarse import coarsen
from berth.autoscaler.scale_up.mix.exact import Cover, all_patterns
from berth.autoscaler.scale_up.mix.filling import fillings
from berth.autoscaler.scale_up.mix.problem import Load, Problem
from berth.autoscaler.scale_up.mix.relaxation import Guide, Relaxation
from berth.cluster.index.arrays import Floats, Ints
from berth.progress import Progress

_MOST_ROUNDS = 80
_MOST_FILLINGS = 1200  # whatever pods are left after these get their nodes from the greedy search
_PART_A_ROUND = 0.35  # of the nodes that the relaxation buys
_FILLINGS_A_ROUND = 4  # for each offer; large plans take more nodes from each filling instead
_EXACT_ENDING = 16  # pods


def solve(problem: Problem, progress: Progress) -> list[Load]:
    packing = _Packing(problem)
    if not packing.finish_exactly():
        packing.follow_relaxation(progress)
    return packing.loads


class _Packing:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._left = problem.counts.copy()
        self._budgets = problem.offers.budgets.copy()
        self._chance = np.random.default_rng(0)
        self._fillings = 0
        self.loads: list[Load] = []

    def finish_exactly(self) -> bool:
        rest = self._problem.remainder(self._left.copy(), self._budgets.copy())
        patterns = all_patterns(rest)
        loads = Cover(rest, patterns, all_pods=False).best() if patterns else []
        for load in sorted(loads, key=lambda load: (rest.offers.tier[load.offer], rest.offers.cost[load.offer] > 0)):
            pods = Counter({sort: min(count, int(self._left[sort])) for sort, count in Counter(load.sorts).items()})
            self._take(load.offer, np.array(list(pods.elements()), dtype=np.int64))
        return patterns is not None

    def follow_relaxation(self, progress: Progress) -> None:
        problem = self._problem
        coarse, classes = coarsen(problem, round_down=False)
        relaxation, total = Relaxation(coarse, all_pods=False), int(problem.counts.sum())
        for _ in range(_MOST_ROUNDS):
            progress("Looking for a cheaper mix", total - int(self._left.sum()), total)
            counts = np.bincount(classes, self._left).astype(np.int64)
            guide, before = relaxation.guide(counts, self._budgets), len(self.loads)
            if guide is None:
                return
            part = self._left / counts[classes].clip(min=1)
            self._round(Guide(guide.nodes, guide.pods[classes] * part[:, None], guide.worth[classes]))
            if self._left.sum() <= _EXACT_ENDING and self.finish_exactly():
                return
            if len(self.loads) == before or self._fillings > _MOST_FILLINGS:
                return

    def _round(self, guide: Guide) -> None:
        before = len(self.loads)
        for offer in np.lexsort((-guide.nodes, self._problem.offers.tier)).tolist():
            if guide.nodes[offer] > 1 - 1e-6:
                self._fill(offer, max(1, int(guide.nodes[offer] * _PART_A_ROUND)), guide)
        if len(self.loads) == before:
            self._fill_best_fraction(guide)

    def _fill(self, offer: int, nodes: int, guide: Guide) -> None:
        sent, worth, goal = guide.pods[:, offer].copy(), self._worth(offer, guide), len(self.loads) + nodes
        at_once = -(-nodes // _FILLINGS_A_ROUND)
        while len(self.loads) < goal and (tries := self._tries(offer, sent, worth)):
            enough = min(goal, len(self.loads) + at_once)
            for _, sorts in tries[: 2 * at_once]:
                while len(self.loads) < enough and self._take(offer, sorts):
                    np.subtract.at(sent, sorts, 1)
                    if (sent[sorts] < 1).any():
                        break
            sent = sent.clip(min=0)

    def _fill_best_fraction(self, guide: Guide) -> None:
        """The relaxation wants no whole node of any offer, so take the one that is worth most for its cost."""
        offers, best = self._problem.offers, []
        for offer in range(len(offers.cost)):
            for worth, sorts in self._tries(offer, guide.pods.sum(axis=1), self._worth(offer, guide))[:1]:
                best.append((offers.tier[offer], offers.cost[offer] / worth, offer, sorts))
        if best:
            self._take(*min(best, key=lambda entry: entry[:3])[2:])

    def _worth(self, offer: int, guide: Guide) -> Floats:
        """A pod that rides free in the relaxation is still worth a little, or it would be left to the end."""
        worth = guide.worth[:, offer]
        shares = self._problem.shares(offer, np.arange(len(worth))).max(axis=1)
        node_worth = float(worth @ guide.pods[:, offer]) / max(guide.nodes[offer], 1e-9)
        return np.where(worth > -1e-7, worth.clip(min=0) + 0.02 * max(node_worth, 1e-6) * shares, 0)

    def _tries(self, offer: int, sent: Floats, worth: Floats) -> list[tuple[float, Ints]]:
        if not self._problem.affordable(self._budgets)[offer]:
            return []
        self._fillings += 1
        return fillings(self._problem, offer, self._left, sent, worth, self._chance)

    def _take(self, offer: int, sorts: Ints) -> bool:
        left = self._left - np.bincount(sorts, minlength=len(self._left))
        if not len(sorts) or left.min() < 0 or not self._problem.affordable(self._budgets)[offer]:
            return False
        self._left = left
        self._budgets -= self._problem.offers.uses[:, offer]
        self.loads.append(Load(offer, tuple(sorts.tolist())))
        return True
