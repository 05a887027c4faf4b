"""Lower bounds on the cost of nodes that take all of a problem's pods."""

import numpy as np

from berth.autoscaler.scale_up.mix.coarse import coarsen
from berth.autoscaler.scale_up.mix.exact import Cover, all_patterns
from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.mix.relaxation import Relaxation


def plain_bound(problem: Problem) -> float:
    """A bound that needs no solver. It takes each dimension alone: at its best rate, and in whole nodes."""
    types = problem.types
    paying = ~problem.feasible[:, types.cost == 0].any(axis=1)
    if not paying.any():
        return 0.0
    feasible, counts = problem.feasible[paying], problem.counts[paying]
    cheapest = np.where(feasible, types.cost, np.inf).min(axis=1)
    alone = counts * np.array([bool(conflicts.exclusive) for conflicts in problem.conflicts])[paying]
    bounds = [(cheapest * alone.clip(min=1)).max()]
    for amounts, capacity in zip(problem.amounts[paying].T, types.capacity.clip(min=1).T, strict=True):
        bounds.append((counts * amounts) @ np.where(feasible, types.cost / capacity, np.inf).min(axis=1))
        bounds.append(np.ceil(counts @ amounts / capacity[feasible.any(axis=0)].max() - 1e-9) * cheapest.min())
    return float(max(bounds))


def solved_bound(problem: Problem) -> float:
    """A bound from the integer program if the problem is small, and otherwise from its linear relaxation."""
    if not len(problem.counts):
        return 0.0
    if patterns := all_patterns(problem):
        return Cover(problem, patterns, all_pods=True).least_cost()
    smaller = coarsen(problem, round_down=True)[0]
    bound = Relaxation(smaller, all_pods=True).least_cost()
    return bound if smaller is problem else max(bound, _shadow_price_bound(problem))


def _shadow_price_bound(problem: Problem) -> float:
    """A bound that charges each pod, at its true size, the least that any node type's shadow prices come to.

    No node's charges exceed its cost, so any prices give a bound. Good ones come from the merged classes.
    """
    types = problem.types
    scarcity, shadow_prices = Relaxation(
        coarsen(problem, round_down=False)[0], all_pods=True, capacity_only=True
    ).shadow_prices()
    shadow_prices *= ((types.cost + scarcity @ types.uses) / shadow_prices.sum(axis=1).clip(min=1e-12))[:, None]
    charges = np.where(problem.feasible, problem.amounts @ (shadow_prices / types.capacity.clip(min=1)).T, np.inf)
    return float(problem.counts @ charges.min(axis=1) - scarcity @ types.limits)
