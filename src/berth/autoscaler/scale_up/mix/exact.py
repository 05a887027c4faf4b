"""Solves small problems exactly: lists every way to fill a node, and lets an integer program choose among them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from berth.autoscaler.scale_up.mix.problem import PackedNode, Problem
from berth.autoscaler.scale_up.mix.program import Program, scaled
from berth.cluster.index.arrays import Floats

_MOST_CLASSES = 24
_MOST_STEPS = 30_000
_MOST_PATTERNS = 1500


def all_patterns(problem: Problem) -> list[PackedNode] | None:
    """Every packed node to which no pod can be added, or None if there are too many."""
    if np.count_nonzero(problem.counts) > _MOST_CLASSES:
        return None
    patterns, steps = [], 0
    for node_type in np.flatnonzero(problem.within_limits(problem.types.limits)).tolist():
        for classes in _walk(problem, node_type):
            steps += 1
            if classes:
                patterns.append(PackedNode(node_type, classes))
            if steps > _MOST_STEPS or len(patterns) > _MOST_PATTERNS:
                return None
    return patterns


def _walk(problem: Problem, node_type: int) -> Iterator[tuple[int, ...]]:
    """Yields once for each packing of a node that is tried: its classes if it is full, and otherwise nothing."""
    suited = np.flatnonzero(problem.feasible[:, node_type] & (problem.counts > 0))
    # The smallest class comes last, where only its highest count need be tried.
    order = suited[np.argsort(-problem.shares(node_type, suited).max(axis=1), kind="stable")].tolist()
    amounts = {pod_class: problem.amounts[pod_class].tolist() for pod_class in order}
    counts, conflicts = problem.counts.tolist(), problem.conflicts

    def more(pod_class: int, capacity: list[float], taken: dict[int, int]) -> int:
        if any(conflicts[pod_class]) and any(conflicts[pod_class].clashes(conflicts[other]) for other in taken):
            return 0
        fitting = (available / amount for available, amount in zip(capacity, amounts[pod_class], strict=True) if amount)
        return int(
            min(1 if conflicts[pod_class].exclusive else np.inf, counts[pod_class] - taken.get(pod_class, 0), *fitting)
        )

    def extend(position: int, capacity: list[float], taken: dict[int, int]) -> Iterator[tuple[int, ...]]:
        if position == len(order):
            full = not any(more(pod_class, capacity, taken) for pod_class in reversed(order))
            yield tuple(Counter(taken).elements()) if full else ()
            return
        pod_class = order[position]
        most = more(pod_class, capacity, taken)
        for count in range(most, -1, -1) if position < len(order) - 1 else (most,):
            left = [available - count * amount for available, amount in zip(capacity, amounts[pod_class], strict=True)]
            yield from extend(position + 1, left, taken | {pod_class: count} if count else taken)

    return extend(0, problem.types.capacity[node_type].tolist(), {})


class Cover:
    """The integer program. Its columns count the nodes of each pattern, and then each tier's pods of each class."""

    def __init__(self, problem: Problem, patterns: list[PackedNode], all_pods: bool) -> None:
        self._problem, self._patterns = problem, patterns
        types, pattern_types = problem.types, np.array([pattern.node_type for pattern in patterns])
        self._classes = classes = np.flatnonzero(problem.counts)
        tiers = np.unique(types.tier[pattern_types])
        self._pods = len(patterns) + np.arange(len(tiers) * len(classes)).reshape(len(tiers), -1)
        self._width = len(patterns) + self._pods.size
        self._program = program = Program(self._width, whole=True)
        self._unit, costs = scaled(types.cost[pattern_types])
        self._costs = np.append(costs, np.zeros(self._pods.size))
        self.is_proven = False  # whether the last answer is known to be the best
        nodes = np.arange(len(patterns))
        for pod_class, columns in zip(classes.tolist(), self._pods.T, strict=True):
            per_node, count = (
                np.array([pattern.classes.count(pod_class) for pattern in patterns]),
                problem.counts[pod_class],
            )
            for tier, column in zip(tiers, columns, strict=True):
                program.add_row(
                    np.append(nodes, column), np.append(per_node * (types.tier[pattern_types] == tier), -1), least=0
                )
            program.add_row(columns, np.ones(len(tiers)), count if all_pods else 0, count)
        for uses, limit in zip(types.uses[:, pattern_types], types.limits, strict=True):
            scale = uses.max() or 1
            program.add_row(nodes, uses / scale, most=limit / scale)

    def least_cost(self) -> float:
        self._program.minimise(self._costs)
        self.is_proven = self._program.is_optimal
        return self._program.floor * self._unit

    def best(self) -> list[PackedNode]:
        """The nodes that meet each aim as far as the earlier aims allow. They may list more pods than there are."""
        chosen = np.zeros(self._width)
        for aim in self._aims():
            found = self._program.minimise(aim)
            self.is_proven = self._program.is_optimal
            if found is None:
                break
            chosen = found
            self._program.add_row(np.arange(self._width), aim, most=float(aim @ found))
        return [pattern for pattern, nodes in zip(self._patterns, chosen, strict=False) for _ in range(int(nodes))]

    def _aims(self) -> Iterator[Floats]:
        ranks = self._problem.rank[self._classes]
        wanted = [self._pods[:, ranks == rank] for rank in np.unique(ranks)[::-1]]
        wanted += [self._pods[:tiers] for tiers in range(1, len(self._pods))]
        for columns in wanted:
            aim = np.zeros(self._width)
            aim[columns] = -1
            yield aim
        yield self._costs
