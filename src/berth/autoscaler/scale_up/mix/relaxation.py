"""The linear program in which nodes may be bought in fractions, and the nodes of each type pool their capacity."""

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


class Fractional(NamedTuple):
    """A solution of the linear program, in fractions of nodes and pods."""

    nodes: Floats  # by node type
    pods: Floats  # by class, then node type
    worth: Floats  # likewise: what placing one more pod there saves. Negative where it should not go


class Relaxation:
    """The linear program. Its columns are each type's nodes, each class's pods left out, and its pods on each type."""

    def __init__(self, problem: Problem, all_pods: bool, capacity_only: bool = False) -> None:
        self._problem = problem
        types, classes = problem.types, len(problem.counts)
        self._first_pair = len(types.cost) + classes
        self._column: Ints = np.full(problem.feasible.shape, -1)
        self._column[problem.feasible] = self._first_pair + np.arange(np.count_nonzero(problem.feasible))
        self._program = program = Program(self._first_pair + int(np.count_nonzero(problem.feasible)))
        self._unit, self._node_costs = scaled(types.cost)
        for pod_class, count in enumerate(problem.counts.tolist()):
            columns = self._column[pod_class, problem.feasible[pod_class]]
            columns = columns if all_pods else np.append(columns, len(types.cost) + pod_class)
            program.add_row(columns, np.ones(len(columns)), least=count)
        self._scales = np.asarray(types.uses.max(axis=1)).clip(min=1)
        for uses, limit, scale in zip(types.uses, types.limits, self._scales, strict=True):
            program.add_row(np.arange(len(uses)), uses / scale, most=limit / scale)
        for node_type in range(len(types.cost)):
            suited = np.flatnonzero(problem.feasible[:, node_type])
            for shares in (
                problem.shares(node_type, suited).T if capacity_only else _node_limits(problem, node_type, suited)
            ):
                program.add_row(np.append(self._column[suited, node_type], node_type), np.append(shares, -1), most=0)

    def least_cost(self) -> float:
        self._program.minimise(
            self._costs(np.zeros(len(self._problem.counts)), np.zeros(len(self._problem.types.cost)))
        )
        return self._program.floor * self._unit

    def shadow_prices(self) -> tuple[Floats, Floats]:
        """The worth of a unit of each limit, and of each dimension of each type's node. Needs `capacity_only`."""
        self.least_cost()
        duals = (-self._program.duals[len(self._problem.counts) :] * self._unit).clip(min=0)
        limits = len(self._scales)
        return duals[:limits] / self._scales, duals[limits:].reshape(self._problem.types.capacity.shape)

    def solve(self, counts: Ints, limits: Floats) -> Fractional | None:
        """Solves for the pods and limits that are left. Weights stand in for the order of the aims."""
        problem, program = self._problem, self._program
        for pod_class, count in enumerate(counts.tolist()):
            program.bound_row(pod_class, least=count)
        # What is left of a limit may be of no use, if it is less than one node takes.
        steps = np.array(
            [(uses.max() < 2**53 and np.gcd.reduce(uses.astype(np.int64))) or 1 for uses in problem.types.uses]
        )
        for number, limit in enumerate((limits // steps * steps / self._scales).tolist()):
            program.bound_row(len(counts) + number, most=limit)
        penalty = _TIER_PENALTY * problem.types.tier.astype(np.float64)
        weight = min(100, _RANK_RANGE ** (1 / max(1, problem.rank.max()))) ** problem.rank.astype(np.float64)
        values = program.minimise(self._costs(10 * (1 + penalty.max()) * weight, penalty))
        if values is None:
            return None
        pods = np.where(problem.feasible, values[self._column], 0).clip(min=0)
        return Fractional(values[: len(penalty)], pods, program.duals[: len(counts), None] - penalty)

    def _costs(self, left_out: Floats, penalty: Floats) -> Floats:
        problem = self._problem
        return np.concatenate((self._node_costs, left_out, penalty[problem.feasible.nonzero()[1]]))


def _node_limits(problem: Problem, node_type: int, classes: Ints) -> Iterator[Floats]:
    """Weights for the pods of these classes, such that those on one node never sum to more than 1."""
    for amounts, capacity in zip(problem.amounts[classes].T, problem.types.capacity[node_type].tolist(), strict=True):
        if not (amounts.any() and 0 < capacity < np.inf):
            continue
        if amounts.max() < 2**53 and not (amounts % 1).any():
            # No sum of requests reaches the capacity beyond the last multiple of their common divisor.
            capacity -= capacity % int(np.gcd.reduce(amounts.astype(np.int64)))
        shares = amounts / max(capacity, 1)
        yield shares
        for most in _FEW_TO_A_NODE:
            # At most two pods that each need over a third of a node fit on it, and so on.
            rounded = (np.ceil((most + 1) * shares - 1e-9) - 1).clip(min=0) / most
            if (rounded > shares).any():
                yield rounded
    carriers = defaultdict(list)
    for position, pod_class in enumerate(classes.tolist()):
        for conflict in problem.conflicts[pod_class].exclusive:
            carriers[conflict].append(position)
    for positions in sorted(set(map(tuple, carriers.values()))):
        yield np.bincount(positions, minlength=len(classes)).astype(np.float64)
