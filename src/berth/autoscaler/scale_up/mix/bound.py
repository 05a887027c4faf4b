"""Lower bounds on the cost of nodes that take all of a problem's pods."""

import numpy as np

from berth.autoscaler.scale_up.mix.coarse import FEW_PAIRS, coarsen
from berth.autoscaler.scale_up.mix.exact import Cover, all_patterns
from berth.autoscaler.scale_up.mix.patterns import MOST_CLASSES, MOST_TYPES, NEAR_ENOUGH, PatternProgram
from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.mix.relaxation import Relaxation

_MOST_PAIRS = 6000  # of a class and a node type that it fits on, for an integer program
_MOST_CLASSES_BY_TYPE = 24  # with more, that search runs out of branches before it proves anything
_MOST_CUTS = 6
_WIDTH = 256  # of the knapsack's beam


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


def solved_bound(problem: Problem, known_cost: float = np.inf) -> float:
    """A bound from linear and integer programs. It does less work once it is near the cost of a known plan."""
    if not len(problem.counts):
        return 0.0
    bound = 0.0
    if patterns := all_patterns(problem):
        cover = Cover(problem, patterns, all_pods=True)
        bound = cover.least_cost()
        if cover.is_proven:
            return bound
    smaller = coarsen(problem, round_down=True)[0]
    relaxation = Relaxation(smaller, all_pods=True)
    bound = max(bound, relaxation.least_cost())
    if smaller is not problem:
        return max(bound, _shadow_price_bound(problem))
    # Whole nodes add about one node's cost, which is nothing to a large plan.
    goal = min(known_cost, bound + 2 * problem.types.cost.max()) / (1 + NEAR_ENOUGH)
    if bound < goal and np.count_nonzero(problem.feasible) <= _MOST_PAIRS:
        bound = max(bound, _whole_node_bound(problem, relaxation, goal))
    return bound


def _whole_node_bound(problem: Problem, relaxation: Relaxation, goal: float) -> float:
    """Asks the relaxation for whole nodes, and each time that the pods do not pack into them, teaches it why.

    The pattern program only suggests values for the pods. The knapsack's limit on a node's worth holds for any values.
    """
    if len(problem.counts) > MOST_CLASSES or len(problem.types.cost) > MOST_TYPES:
        return _bound_without_cuts(problem, relaxation, goal)
    bound, each_type = 0.0, np.arange(len(problem.types.cost))
    patterns = np.zeros((0, 1 + len(problem.counts)), dtype=np.int64)
    for by_type in (False, True) if len(problem.counts) <= _MOST_CLASSES_BY_TYPE else (False,):
        tried = None
        for _ in range(_MOST_CUTS):
            raised, nodes = relaxation.least_cost_in_whole_nodes(by_type)
            if (bound := max(bound, raised)) >= goal or nodes is None:
                return bound
            if tried is not None and (nodes == tried).all():
                break
            program = PatternProgram(problem, patterns, each_type if by_type else problem.types.price_level)
            program.solve(nodes, rounds=20)
            if program.is_within_quotas:
                break
            relaxation.limit_worth(program.values, program.knapsack.pack(program.values, each_type, _WIDTH).most)
            tried, patterns = nodes, program.patterns
    return bound


def _bound_without_cuts(problem: Problem, relaxation: Relaxation, goal: float) -> float:
    """Whole nodes at each price level. Then of each type, and so in each zone, for which the pods are rounded down."""
    bound = relaxation.least_cost_in_whole_nodes()[0]
    if bound >= goal or len(problem.types.cost) > MOST_TYPES:
        return bound
    smaller = Relaxation(coarsen(problem, round_down=True, most_pairs=FEW_PAIRS)[0], all_pods=True)
    return max(bound, smaller.least_cost_in_whole_nodes(by_type=True)[0])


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
