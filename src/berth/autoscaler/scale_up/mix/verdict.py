"""How good an outcome is: its cost, beside a lower bound and the greedy cost."""

from collections import Counter
from dataclasses import replace

import numpy as np

from berth.autoscaler.result import Mix
from berth.autoscaler.scale_up.mix.bound import plain_bound, solved_bound
from berth.autoscaler.scale_up.mix.offerings import Offerings
from berth.autoscaler.scale_up.mix.option import Option
from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.cluster.index.arrays import Floats

_TOLERANCE = 1e-9


def is_unbeatable(pod_groups: PodGroups, offerings: Offerings, option: Option) -> bool:
    """Whether that can be shown without a solver."""
    tiers = np.where(offerings.suits, offerings.offers.tier, np.inf).min(axis=1, initial=np.inf).tolist()
    tier_of = dict(zip(offerings.templates, offerings.offers.tier.tolist(), strict=False))
    for key, sort in pod_groups.sort_of.items():
        node = option.placed.get(key)
        if tiers[sort] < (np.inf if node is None else tier_of[option.nodes[node]] if node in option.nodes else 0):
            return False
    bound = plain_bound(_relaxed(pod_groups, offerings, option, pod_groups.costs)) if option.nodes else 0
    return option.cost(pod_groups, pod_groups.costs) <= bound * (1 + _TOLERANCE)


def judge(pod_groups: PodGroups, offerings: Offerings, option: Option, greedy: Option) -> Mix | None:
    if not option.nodes:
        return None
    bought = (*option.nodes.values(), *greedy.nodes.values())
    priced = all(template.price_per_hour is not None for template in bought)
    costs = pod_groups.costs if priced else pod_groups.sizes
    problem, cost = _relaxed(pod_groups, offerings, option, costs), option.cost(pod_groups, costs)
    bound = plain_bound(problem)
    if cost > bound * (1 + _TOLERANCE):
        bound = max(bound, solved_bound(problem))
    if abs(cost - bound) <= cost * 1e-6:  # the solver's own precision
        bound = cost
    return Mix("price" if priced else "size", round(cost, 9), round(bound, 9), round(greedy.cost(pod_groups, costs), 9))


def _relaxed(pod_groups: PodGroups, offerings: Offerings, option: Option, costs: Floats) -> Problem:
    """The pods placed, under only those rules that every plan must keep, on groups no less preferred than theirs."""
    offer_of = offerings.offer_of | {name: offerings.templates.index(each) for name, each in option.nodes.items()}
    on_offers = Counter(
        (pod_groups.sort_of[key], offer_of[node]) for key, node in option.placed.items() if node in offer_of
    )
    kinds: Counter[tuple[int, float]] = Counter()
    for (sort, offer), count in sorted(on_offers.items()):
        # Leaving a pod out only lowers the bound, so that is done wherever the offers may not show all its choices.
        if offerings.suits[sort, offer] and not offerings.fits_elsewhere[sort]:
            kinds[sort, offerings.priorities[offer] if offer < len(offerings.templates) else -np.inf] += count
    sorts = [pod_groups.sorts[sort] for sort, _ in kinds]
    amounts = np.array([pod_groups.in_dimensions(sort.requests, sort.own_slots) for sort in sorts])
    lowest = np.array([priority for _, priority in kinds], dtype=np.float64)
    return Problem(
        replace(offerings.offers, cost=offerings.by_offer(costs), tier=np.zeros_like(offerings.offers.tier)),
        amounts.reshape(len(sorts), pod_groups.room.shape[1]),
        np.array(list(kinds.values()), dtype=np.int64),
        offerings.suits[[sort for sort, _ in kinds]] & (offerings.priorities >= lowest[:, None]),
        np.zeros(len(sorts), dtype=np.int64),
        [sort.marks for sort in sorts],
    )
