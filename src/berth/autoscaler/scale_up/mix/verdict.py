"""How good an outcome is: its cost, beside a lower bound and the greedy cost."""

from collections import Counter
from dataclasses import replace

import numpy as np

from berth.autoscaler.result import Mix
from berth.autoscaler.scale_up.mix.bound import plain_bound, solved_bound
from berth.autoscaler.scale_up.mix.offerings import Market
from berth.autoscaler.scale_up.mix.option import Outcome
from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.pod_groups import Demand
from berth.cluster.index.arrays import Floats

_TOLERANCE = 1e-9


def is_unbeatable(demand: Demand, market: Market, outcome: Outcome) -> bool:
    """Whether that can be shown without a solver."""
    tiers = np.where(market.suits, market.offers.tier, np.inf).min(axis=1, initial=np.inf).tolist()
    tier_of = dict(zip(market.templates, market.offers.tier.tolist(), strict=False))
    for key, sort in demand.sort_of.items():
        node = outcome.placed.get(key)
        if tiers[sort] < (np.inf if node is None else tier_of[outcome.nodes[node]] if node in outcome.nodes else 0):
            return False
    bound = plain_bound(_relaxed(demand, market, outcome, demand.costs)) if outcome.nodes else 0
    return outcome.cost(demand, demand.costs) <= bound * (1 + _TOLERANCE)


def judge(demand: Demand, market: Market, outcome: Outcome, greedy: Outcome) -> Mix | None:
    if not outcome.nodes:
        return None
    bought = (*outcome.nodes.values(), *greedy.nodes.values())
    priced = all(template.group.spec.price_per_hour is not None for template in bought)
    costs = demand.costs if priced else demand.sizes
    problem, cost = _relaxed(demand, market, outcome, costs), outcome.cost(demand, costs)
    bound = plain_bound(problem)
    if cost > bound * (1 + _TOLERANCE):
        bound = max(bound, solved_bound(problem))
    if abs(cost - bound) <= cost * 1e-6:  # the solver's own precision
        bound = cost
    return Mix("price" if priced else "size", round(cost, 9), round(bound, 9), round(greedy.cost(demand, costs), 9))


def _relaxed(demand: Demand, market: Market, outcome: Outcome, costs: Floats) -> Problem:
    """The pods placed, under only those rules that every plan must keep, on groups no less preferred than theirs."""
    offer_of = market.offer_of | {name: market.templates.index(each) for name, each in outcome.nodes.items()}
    on_offers = Counter(
        (demand.sort_of[key], offer_of[node]) for key, node in outcome.placed.items() if node in offer_of
    )
    kinds: Counter[tuple[int, float]] = Counter()
    for (sort, offer), count in sorted(on_offers.items()):
        # Leaving a pod out only lowers the bound, so that is done wherever the offers may not show all its choices.
        if market.suits[sort, offer] and not market.fits_elsewhere[sort]:
            kinds[sort, market.priorities[offer] if offer < len(market.templates) else -np.inf] += count
    sorts = [demand.sorts[sort] for sort, _ in kinds]
    amounts = np.array([demand.in_dimensions(sort.requests, sort.own_slots) for sort in sorts])
    lowest = np.array([priority for _, priority in kinds], dtype=np.float64)
    return Problem(
        replace(market.offers, cost=market.by_offer(costs), tier=np.zeros_like(market.offers.tier)),
        amounts.reshape(len(sorts), demand.room.shape[1]),
        np.array(list(kinds.values()), dtype=np.int64),
        market.suits[[sort for sort, _ in kinds]] & (market.priorities >= lowest[:, None]),
        np.zeros(len(sorts), dtype=np.int64),
        [sort.marks for sort in sorts],
    )
