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
                self._limit_node(node_type, suited, shares)
        self._totals: Ints | None = None

    def least_cost(self) -> float:
        self._program.minimise(
            self._costs(np.zeros(len(self._problem.counts)), np.zeros(len(self._problem.types.cost)))
        )
        return self._program.floor * self._unit

    def least_cost_in_whole_nodes(self, by_type: bool = False) -> tuple[float, Floats | None]:
        """A bound with a whole number of nodes at each price level, and the best such numbers found.

        Whole numbers `by_type` may prove more, but that searches every split over the zones. There is no way back.
        """
        if self._totals is None:
            self._totals = self._program.add_totals(self._problem.types.price_level)
        each_type = np.arange(len(self._node_costs))
        self._program.make_whole(np.append(self._totals, each_type) if by_type else self._totals)
        found = self._program.minimise(self._node_costs)
        nodes = None if found is None else found[each_type if by_type else self._totals]
        return self._program.floor * self._unit, nodes

    def limit_worth(self, values: Floats, most: Floats) -> None:
        """Adds a known fact: at these values by class, the pods on a node of each type are worth at most `most`."""
        for node_type in np.flatnonzero(most > 0).tolist():
            suited = np.flatnonzero(self._problem.feasible[:, node_type])
            self._limit_node(node_type, suited, values[suited] / (most[node_type] * (1 + 1e-7)))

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

    def _limit_node(self, node_type: int, classes: Ints, shares: Floats) -> None:
        self._program.add_row(np.append(self._column[classes, node_type], node_type), np.append(shares, -1), most=0)

    def _costs(self, left_out: Floats, penalty: Floats) -> Floats:
        problem = self._problem
        return np.concatenate((self._node_costs, left_out, penalty[problem.feasible.nonzero()[1]]))


def _node_limits(problem: Problem, node_type: int, classes: Ints) -> Iterator[Floats]:
    """Weights for the pods of these classes, such that those on one node never sum to more than 1."""
    capacities = problem.types.capacity[node_type], problem.usable_capacity(node_type, classes)
    for amounts, capacity, usable in zip(problem.amounts[classes].T, *capacities, strict=True):
        if not (amounts.any() and 0 < capacity < np.inf):
            continue
        shares = amounts / max(usable, 1)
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
