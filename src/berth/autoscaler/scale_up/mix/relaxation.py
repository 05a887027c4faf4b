"""The linear program in which nodes may be bought in fractions, and each offer's nodes pool their room."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.mix.program import Program, scaled
from berth.cluster.index.arrays import Floats, Ints

_FEW_TO_A_NODE = (1, 2, 3, 4)
_TIER_PENALTY = 3.0  # for each pod and tier, where the dearest node costs 1
_RANK_RANGE = 1e4  # how many times more the most important pod weighs than the least


class Guide(NamedTuple):
    nodes: Floats  # by offer
    pods: Floats  # by sort, then offer
    worth: Floats  # by sort, then offer: what placing one more pod there saves. Negative where it should not go


class Relaxation:
    """The columns are the nodes of each offer, the pods of each sort that are left out, and those on each offer."""

    def __init__(self, problem: Problem, all_pods: bool, room_only: bool = False) -> None:
        self._problem = problem
        offers, sorts = problem.offers, len(problem.counts)
        self._first_pair = len(offers.cost) + sorts
        self._column: Ints = np.full(problem.suits.shape, -1)
        self._column[problem.suits] = self._first_pair + np.arange(np.count_nonzero(problem.suits))
        self._program = program = Program(self._first_pair + int(np.count_nonzero(problem.suits)))
        self._unit, self._node_costs = scaled(offers.cost)
        for sort, count in enumerate(problem.counts.tolist()):
            columns = self._column[sort, problem.suits[sort]]
            columns = columns if all_pods else np.append(columns, len(offers.cost) + sort)
            program.add_row(columns, np.ones(len(columns)), least=count)
        self._scales = np.asarray(offers.uses.max(axis=1)).clip(min=1)
        for uses, budget, scale in zip(offers.uses, offers.budgets, self._scales, strict=True):
            program.add_row(np.arange(len(uses)), uses / scale, most=budget / scale)
        for offer in range(len(offers.cost)):
            suited = np.flatnonzero(problem.suits[:, offer])
            for shares in problem.shares(offer, suited).T if room_only else _node_limits(problem, offer, suited):
                program.add_row(np.append(self._column[suited, offer], offer), np.append(shares, -1), most=0)

    def least_cost(self) -> float:
        self._program.minimise(
            self._costs(np.zeros(len(self._problem.counts)), np.zeros(len(self._problem.offers.cost)))
        )
        return self._program.floor * self._unit

    def rents(self) -> tuple[Floats, Floats]:
        """With `room_only`: the worth of a unit of each budget, and of each dimension of each offer's node."""
        self.least_cost()
        duals = (-self._program.duals[len(self._problem.counts) :] * self._unit).clip(min=0)
        budgets = len(self._scales)
        return duals[:budgets] / self._scales, duals[budgets:].reshape(self._problem.offers.room.shape)

    def guide(self, counts: Ints, budgets: Floats) -> Guide | None:
        """For the pods and budgets that are left. Weights stand in for the order of the aims."""
        problem, program = self._problem, self._program
        for sort, count in enumerate(counts.tolist()):
            program.bound_row(sort, least=count)
        # What is left of a budget may be of no use, if it is less than one node takes.
        steps = np.array(
            [(uses.max() < 2**53 and np.gcd.reduce(uses.astype(np.int64))) or 1 for uses in problem.offers.uses]
        )
        for number, budget in enumerate((budgets // steps * steps / self._scales).tolist()):
            program.bound_row(len(counts) + number, most=budget)
        detour = _TIER_PENALTY * problem.offers.tier.astype(np.float64)
        weight = min(100, _RANK_RANGE ** (1 / max(1, problem.rank.max()))) ** problem.rank.astype(np.float64)
        values = program.minimise(self._costs(10 * (1 + detour.max()) * weight, detour))
        if values is None:
            return None
        pods = np.where(problem.suits, values[self._column], 0).clip(min=0)
        return Guide(values[: len(detour)], pods, program.duals[: len(counts), None] - detour)

    def _costs(self, left_out: Floats, detour: Floats) -> Floats:
        problem = self._problem
        return np.concatenate((self._node_costs, left_out, detour[problem.suits.nonzero()[1]]))


def _node_limits(problem: Problem, offer: int, sorts: Ints) -> Iterator[Floats]:
    """Weights for the pods of these sorts, such that those on one node never sum to more than 1."""
    for amounts, room in zip(problem.amounts[sorts].T, problem.offers.room[offer].tolist(), strict=True):
        if not (amounts.any() and 0 < room < np.inf):
            continue
        if amounts.max() < 2**53 and not (amounts % 1).any():
            # No sum of requests reaches the room beyond the last multiple of their common divisor.
            room -= room % int(np.gcd.reduce(amounts.astype(np.int64)))
        shares = amounts / max(room, 1)
        yield shares
        for most in _FEW_TO_A_NODE:
            # At most two pods that each need over a third of a node fit on it, and so on.
            rounded = (np.ceil((most + 1) * shares - 1e-9) - 1).clip(min=0) / most
            if (rounded > shares).any():
                yield rounded
    bearers = defaultdict(list)
    for position, sort in enumerate(sorts.tolist()):
        for mark in problem.marks[sort].exclusive:
            bearers[mark].append(position)
    for positions in sorted(set(map(tuple, bearers.values()))):
        yield np.bincount(positions, minlength=len(sorts)).astype(np.float64)
