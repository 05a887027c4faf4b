"""Breaks the solver's ties as the greedy search does."""

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Load, Problem
from berth.cluster.index.arrays import Floats, Ints


def level(problem: Problem, loads: list[Load], sizes: Floats, nodes: Ints) -> list[Load]:
    """Moves each load to the best offer that holds it: preferred, cheap, small, and then with the fewest nodes."""
    offers, nodes, levelled = problem.offers, nodes.copy(), []
    budgets = offers.budgets - offers.uses[:, [load.offer for load in loads]].sum(axis=1)
    for load in loads:
        sorts = list(load.sorts)
        budgets += offers.uses[:, load.offer]
        holds = problem.suits[sorts].all(axis=0) & (offers.room >= problem.amounts[sorts].sum(axis=0)).all(axis=1)
        holds &= problem.affordable(budgets)
        holds[load.offer] = True
        offer = int(np.lexsort((nodes, sizes, offers.cost, offers.tier, ~holds))[0])
        budgets -= offers.uses[:, offer]
        nodes[offer] += 1
        levelled.append(Load(offer, load.sorts))
    return levelled
