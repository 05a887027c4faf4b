"""Merges pod classes that are nearly alike, so that the linear program stays small however much the pods differ."""

from collections.abc import Hashable, Iterator

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Conflicts, Problem
from berth.cluster.index.arrays import Ints

_MOST_PAIRS = 9000  # of a class and a node type that it fits on
FEW_PAIRS = 1200  # few enough to solve for whole nodes of each type
_STEPS = (1.02, 1.05, 1.1, 1.2, 1.35, 1.5, 2, 4)  # how many times larger one merged pod may be than another


def coarsen(problem: Problem, round_down: bool, most_pairs: int = _MOST_PAIRS) -> tuple[Problem, Ints]:
    """A smaller problem, and the merged class of each class. Rounded down, one requests the least of its pods."""
    if np.count_nonzero(problem.feasible) <= most_pairs:
        return problem, np.arange(len(problem.counts))
    for keys in _ever_coarser(problem):
        numbers: dict[Hashable, int] = {}
        merged = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        feasible = np.zeros((len(numbers), problem.feasible.shape[1]), dtype=np.bool_)
        np.logical_or.at(feasible, merged, problem.feasible)
        if np.count_nonzero(feasible) <= most_pairs:
            break
    counts = np.bincount(merged, problem.counts).astype(np.int64)
    amounts = np.full((len(counts), problem.amounts.shape[1]), np.inf if round_down else 0.0)
    if round_down:
        np.minimum.at(amounts, merged, problem.amounts)
    else:
        np.add.at(amounts, merged, problem.amounts * (problem.counts / counts[merged])[:, None])
    rank = np.zeros_like(counts)
    np.maximum.at(rank, merged, problem.rank)
    shared: dict[int, frozenset[int]] = {}
    for number, conflicts in zip(merged.tolist(), problem.conflicts, strict=True):
        shared[number] = shared.get(number, conflicts.exclusive) & conflicts.exclusive
    return Problem(
        problem.types, amounts, counts, feasible, rank, [Conflicts(each, each) for each in shared.values()]
    ), merged


def _ever_coarser(problem: Problem) -> Iterator[list[Hashable]]:
    """Keys to merge classes by, ever coarser: they blur size first, then conflicts, and last the feasible types."""
    logarithms = np.log(problem.amounts.clip(min=0.1))
    by_feasibility = [
        (feasible.tobytes(), rank) for feasible, rank in zip(problem.feasible, problem.rank.tolist(), strict=True)
    ]
    by_conflicts = [
        (feasibility, conflicts.exclusive)
        for feasibility, conflicts in zip(by_feasibility, problem.conflicts, strict=True)
    ]
    for keys, steps in (
        (by_conflicts, _STEPS[:-2]),
        (by_feasibility, _STEPS[3:]),
        ([None] * len(by_feasibility), _STEPS[3:]),
    ):
        for step in steps:
            cells = (logarithms // np.log(step)).astype(np.int64)
            yield [(key, cell.tobytes()) for key, cell in zip(keys, cells, strict=True)]
