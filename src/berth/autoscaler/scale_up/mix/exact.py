"""Small problems: list every way to fill a node, and let an integer program choose among them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Load, Problem
from berth.autoscaler.scale_up.mix.program import Program, scaled
from berth.cluster.index.arrays import Floats

_MOST_SORTS = 24
_MOST_STEPS = 30_000
_MOST_PATTERNS = 1500


def all_patterns(problem: Problem) -> list[Load] | None:
    """Every load to which no pod can be added, or None if there are too many."""
    if np.count_nonzero(problem.counts) > _MOST_SORTS:
        return None
    patterns, steps = [], 0
    for offer in np.flatnonzero(problem.affordable(problem.offers.budgets)).tolist():
        for sorts in _walk(problem, offer):
            steps += 1
            if sorts:
                patterns.append(Load(offer, sorts))
            if steps > _MOST_STEPS or len(patterns) > _MOST_PATTERNS:
                return None
    return patterns


def _walk(problem: Problem, offer: int) -> Iterator[tuple[int, ...]]:
    """Yields once for each load tried: its sorts if it is full, and otherwise nothing."""
    suited = np.flatnonzero(problem.suits[:, offer] & (problem.counts > 0))
    # The smallest sort comes last, where only its highest count need be tried.
    order = suited[np.argsort(-problem.shares(offer, suited).max(axis=1), kind="stable")].tolist()
    amounts = {sort: problem.amounts[sort].tolist() for sort in order}
    counts, marks = problem.counts.tolist(), problem.marks

    def more(sort: int, room: list[float], taken: dict[int, int]) -> int:
        if any(marks[sort]) and any(marks[sort].clashes(marks[other]) for other in taken):
            return 0
        fitting = (free / amount for free, amount in zip(room, amounts[sort], strict=True) if amount)
        return int(min(1 if marks[sort].exclusive else np.inf, counts[sort] - taken.get(sort, 0), *fitting))

    def extend(position: int, room: list[float], taken: dict[int, int]) -> Iterator[tuple[int, ...]]:
        if position == len(order):
            full = not any(more(sort, room, taken) for sort in reversed(order))
            yield tuple(Counter(taken).elements()) if full else ()
            return
        sort = order[position]
        most = more(sort, room, taken)
        for count in range(most, -1, -1) if position < len(order) - 1 else (most,):
            left = [free - count * amount for free, amount in zip(room, amounts[sort], strict=True)]
            yield from extend(position + 1, left, taken | {sort: count} if count else taken)

    return extend(0, problem.offers.room[offer].tolist(), {})


class Cover:
    """The columns are the nodes with each pattern, and then the pods of each sort that each tier takes."""

    def __init__(self, problem: Problem, patterns: list[Load], all_pods: bool) -> None:
        self._problem, self._patterns = problem, patterns
        offers, bought = problem.offers, np.array([pattern.offer for pattern in patterns])
        self._sorts = sorts = np.flatnonzero(problem.counts)
        tiers = np.unique(offers.tier[bought])
        self._pods = len(patterns) + np.arange(len(tiers) * len(sorts)).reshape(len(tiers), -1)
        self._width = len(patterns) + self._pods.size
        self._program = program = Program(self._width, whole=True)
        self._unit, costs = scaled(offers.cost[bought])
        self._costs = np.append(costs, np.zeros(self._pods.size))
        nodes = np.arange(len(patterns))
        for sort, columns in zip(sorts.tolist(), self._pods.T, strict=True):
            held, count = np.array([pattern.sorts.count(sort) for pattern in patterns]), problem.counts[sort]
            for tier, column in zip(tiers, columns, strict=True):
                program.add_row(np.append(nodes, column), np.append(held * (offers.tier[bought] == tier), -1), least=0)
            program.add_row(columns, np.ones(len(tiers)), count if all_pods else 0, count)
        for uses, budget in zip(offers.uses[:, bought], offers.budgets, strict=True):
            scale = uses.max() or 1
            program.add_row(nodes, uses / scale, most=budget / scale)

    def least_cost(self) -> float:
        self._program.minimise(self._costs)
        return self._program.floor * self._unit

    def best(self) -> list[Load]:
        """Meets each aim as far as the ones before it allow. The loads may hold more pods than there are."""
        chosen = np.zeros(self._width)
        for aim in self._aims():
            if (found := self._program.minimise(aim)) is None:
                break
            chosen = found
            self._program.add_row(np.arange(self._width), aim, most=float(aim @ found))
        return [pattern for pattern, nodes in zip(self._patterns, chosen, strict=False) for _ in range(int(nodes))]

    def _aims(self) -> Iterator[Floats]:
        ranks = self._problem.rank[self._sorts]
        wanted = [self._pods[:, ranks == rank] for rank in np.unique(ranks)[::-1]]
        wanted += [self._pods[:tiers] for tiers in range(1, len(self._pods))]
        for columns in wanted:
            aim = np.zeros(self._width)
            aim[columns] = -1
            yield aim
        yield self._costs
