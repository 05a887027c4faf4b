"""Column generation: a linear program over ways to fill a node, which finds further ways as it needs them."""

import numpy as np

from berth.autoscaler.scale_up.mix.knapsack import Knapsack
from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.mix.program import Program, scaled
from berth.cluster.index.arrays import Floats, Ints

MOST_CLASSES = 64
MOST_TYPES = 40
NEAR_ENOUGH = 0.015  # a plan this near its bound is not worth the work
_WIDTH = 24
_NEW_A_ROUND = 4  # patterns for each node type
_LEFT_OUT = 10.0  # for each pod, where the dearest node costs 1
_WITHIN_QUOTA = 0.05  # of a node's cost. Above nothing, so that nodes are packed tightly even so


class PatternProgram:
    """Covers all the pods with fractions of patterns. A pattern is a node type, and then its pods of each class.

    The columns are each type's nodes, each group's nodes over its quota, each class's pods left out, and the patterns.
    """

    def __init__(self, problem: Problem, patterns: Ints, groups: Ints) -> None:
        """`patterns` may hold too many pods. The types in one of `groups` cost the same and share a quota."""
        self._problem, self.knapsack = problem, Knapsack(problem)
        types, classes = problem.types, len(problem.counts)
        self._node_costs = costs = scaled(types.cost)[1]
        group_costs = np.zeros(groups.max() + 1)
        group_costs[groups] = costs
        self._costs = np.concatenate((costs * _WITHIN_QUOTA, group_costs, np.full(classes, _LEFT_OUT)))
        self._free_groups = len(costs) + np.flatnonzero(group_costs == 0)
        self._program = program = Program(len(self._costs))
        for pod_class, count in enumerate(problem.counts.tolist()):
            program.add_row([len(costs) + len(group_costs) + pod_class], [1], least=count)
        for node_type in range(len(costs)):
            program.add_row([node_type], [-1], most=0)
        self._quota_rows = []
        for group in range(len(group_costs)):
            members = np.flatnonzero(groups == group)
            columns, factors = np.append(members, len(costs) + group), np.append(np.ones(len(members)), -1)
            self._quota_rows.append(program.add_row(columns, factors, most=0))
        for uses, limit in zip(types.uses, types.limits, strict=True):
            scale = uses.max() or 1
            program.add_row(np.arange(len(uses)), uses / scale, most=limit / scale)
        self._known: set[bytes] = set()
        self.patterns = patterns[:0]
        self._add(np.column_stack((patterns[:, 0], np.minimum(patterns[:, 1:], problem.counts))))
        self._solution = np.zeros(len(self._costs) + len(self.patterns))
        self.values = np.zeros(classes)  # what one more pod of each class would cost

    @property
    def uses(self) -> Floats:
        """By pattern, its nodes in the solution."""
        return self._solution[len(self._costs) :]

    @property
    def is_within_quotas(self) -> bool:
        return bool(self._solution[len(self._node_costs) : len(self._costs)].sum() < 1e-6)

    def solve(self, quotas: Floats, rounds: int, node_types: Ints | None = None) -> None:
        """Solves with `quotas` nodes of each group bought already, and adds patterns until those are enough."""
        self._set_quotas(quotas)
        self._solve()
        node_types = np.arange(len(self._node_costs)) if node_types is None else node_types
        for _ in range(rounds):
            if not self._extend(node_types) or self.is_within_quotas:
                return

    def whole_nodes(self) -> Floats | None:
        """The cheapest whole numbers of nodes, by type, that the patterns so far can fill. Ask nothing afterwards."""
        types = self._problem.types
        self._set_quotas(np.zeros(len(self._quota_rows)))
        self._program.bound_columns(np.where(self._costs < _LEFT_OUT, np.inf, 0))
        totals = self._program.add_totals(types.price_level)
        self._program.make_whole(np.append(np.arange(len(types.cost)), totals), gap=0.004)
        found = self._program.minimise(self._costs)
        return None if found is None else found[: len(types.cost)]

    def _set_quotas(self, nodes: Floats) -> None:
        # Even a free node must not pass its quota just to save a little of another.
        self._costs[self._free_groups] = nodes.any()
        for row, most in zip(self._quota_rows, nodes.tolist(), strict=True):
            self._program.bound_row(row, most=most)

    def _solve(self) -> None:
        found = self._program.minimise(self._costs)
        self._solution = np.zeros(len(self._costs) + len(self.patterns)) if found is None else found
        self.values = self._program.duals[: len(self.values)].clip(min=0)

    def _extend(self, node_types: Ints) -> bool:
        """Adds patterns that lower the cost of the last solution, and solves again. False if it finds none."""
        prices = -self._program.duals[len(self.values) + node_types]
        pods = self.knapsack.pack(self.values, node_types, _WIDTH).pods[:, :_NEW_A_ROUND]
        types, tries = (pods @ self.values > prices[:, None] * 1.0003 + 1e-9).nonzero()
        if is_extended := self._add(np.column_stack((node_types[types], pods[types, tries]))):
            self._solve()
        return is_extended

    def _add(self, patterns: Ints) -> bool:
        new = {key: each for each in patterns if (key := each.tobytes()) not in self._known and each[1:].any()}
        if new:
            self._known.update(new)
            patterns = np.array(list(new.values()))
            self.patterns = np.concatenate((self.patterns, patterns))
            self._program.add_columns(np.hstack((patterns[:, 1:], np.eye(len(self._node_costs))[patterns[:, 0]])))
        return bool(new)
