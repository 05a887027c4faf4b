"""Costs below which no choice of nodes holds all of a problem's pods."""

import numpy as np

from berth.autoscaler.scale_up.mix.coarse import coarsen
from berth.autoscaler.scale_up.mix.exact import Cover, all_patterns
from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.mix.relaxation import Relaxation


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
    smaller = coarsen(problem, round_down=True)[0]
    bound = Relaxation(smaller, all_pods=True).least_cost()
    return bound if smaller is problem else max(bound, _rent_bound(problem))


def _rent_bound(problem: Problem) -> float:
    """Charges each pod, at its true size, the lowest rent that any offer asks for the room that it takes.

    No node earns more than it costs, so this is a bound whatever the rents. Good ones come from the merged sorts.
    """
    offers = problem.offers
    scarcity, rents = Relaxation(coarsen(problem, round_down=False)[0], all_pods=True, room_only=True).rents()
    rents *= ((offers.cost + scarcity @ offers.uses) / rents.sum(axis=1).clip(min=1e-12))[:, None]
    charges = np.where(problem.suits, problem.amounts @ (rents / offers.room.clip(min=1)).T, np.inf)
    return float(problem.counts @ charges.min(axis=1) - scarcity @ offers.budgets)
