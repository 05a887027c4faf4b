"""Costs below which no choice of nodes holds all of a problem's pods."""

import numpy as np

from berth.scale.mix.coarse import coarsen
from berth.scale.mix.exact import Cover, all_patterns
from berth.scale.mix.problem import Problem
from berth.scale.mix.relaxation import Relaxation


def plain_bound(problem: Problem) -> float:
    """Needs no solver. Each dimension is taken alone: at its best rate, and in whole nodes."""
    offers = problem.offers
    paying = ~problem.suits[:, offers.cost == 0].any(axis=1)
    if not paying.any():
        return 0.0
    suits, counts = problem.suits[paying], problem.counts[paying]
    cheapest = np.where(suits, offers.cost, np.inf).min(axis=1)
    alone = counts * np.array([bool(marks.exclusive) for marks in problem.marks])[paying]
    bounds = [(cheapest * alone.clip(min=1)).max()]
    for amounts, room in zip(problem.amounts[paying].T, offers.room.clip(min=1).T, strict=True):
        bounds.append((counts * amounts) @ np.where(suits, offers.cost / room, np.inf).min(axis=1))
        bounds.append(np.ceil(counts @ amounts / room[suits.any(axis=0)].max() - 1e-9) * cheapest.min())
    return float(max(bounds))


def solved_bound(problem: Problem) -> float:
    if not len(problem.counts):
        return 0.0
    if patterns := all_patterns(problem):
        return Cover(problem, patterns, all_pods=True).least_cost()
    return Relaxation(coarsen(problem, round_down=True)[0], all_pods=True).least_cost()
