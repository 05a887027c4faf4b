"""Merges sorts that are nearly alike, so that the linear program stays small however much the pods differ."""

from collections.abc import Hashable, Iterator

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Marks, Problem
from berth.cluster.index.arrays import Ints

_MOST_PAIRS = 9000  # of a sort and an offer that suits it
_STEPS = (1.02, 1.05, 1.1, 1.2, 1.35, 1.5, 2, 4)  # how many times larger one merged pod may be than another


def coarsen(problem: Problem, round_down: bool) -> tuple[Problem, Ints]:
    """Also returns the class of each sort. Rounded down, a class asks for no more than any of its pods does."""
    if np.count_nonzero(problem.suits) <= _MOST_PAIRS:
        return problem, np.arange(len(problem.counts))
    for keys in _ever_coarser(problem):
        numbers: dict[Hashable, int] = {}
        classes = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        suits = np.zeros((len(numbers), problem.suits.shape[1]), dtype=np.bool_)
        np.logical_or.at(suits, classes, problem.suits)
        if np.count_nonzero(suits) <= _MOST_PAIRS:
            break
    counts = np.bincount(classes, problem.counts).astype(np.int64)
    amounts = np.full((len(counts), problem.amounts.shape[1]), np.inf if round_down else 0.0)
    if round_down:
        np.minimum.at(amounts, classes, problem.amounts)
    else:
        np.add.at(amounts, classes, problem.amounts * (problem.counts / counts[classes])[:, None])
    rank = np.zeros_like(counts)
    np.maximum.at(rank, classes, problem.rank)
    shared: dict[int, frozenset[int]] = {}
    for number, marks in zip(classes.tolist(), problem.marks, strict=True):
        shared[number] = shared.get(number, marks.exclusive) & marks.exclusive
    return Problem(
        problem.offers, amounts, counts, suits, rank, [Marks(each, each) for each in shared.values()]
    ), classes


def _ever_coarser(problem: Problem) -> Iterator[list[Hashable]]:
    """Gives up on size first, then on marks, and last on which offers suit."""
    logarithms = np.log(problem.amounts.clip(min=0.1))
    places = [(suits.tobytes(), rank) for suits, rank in zip(problem.suits, problem.rank.tolist(), strict=True)]
    marked = [(place, marks.exclusive) for place, marks in zip(places, problem.marks, strict=True)]
    for kinds, steps in ((marked, _STEPS[:-2]), (places, _STEPS[3:]), ([None] * len(places), _STEPS[3:])):
        for step in steps:
            cells = (logarithms // np.log(step)).astype(np.int64)
            yield [(kind, cell.tobytes()) for kind, cell in zip(kinds, cells, strict=True)]
