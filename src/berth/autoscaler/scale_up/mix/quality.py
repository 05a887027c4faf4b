"""How good a solution is: its cost, beside a lower bound and the greedy cost."""

from collections import Counter
from dataclasses import replace

import numpy as np

from berth.autoscaler.result import Mix
from berth.autoscaler.scale_up.mix.bound import plain_bound, solved_bound
from berth.autoscaler.scale_up.mix.choices import NodeChoices
from berth.autoscaler.scale_up.mix.problem import Problem
from berth.autoscaler.scale_up.mix.solution import Solution
from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.cluster.index.arrays import Floats

_TOLERANCE = 1e-9


def is_unbeatable(pod_groups: PodGroups, choices: NodeChoices, solution: Solution) -> bool:
    """Whether the solution can be shown to be the best without a solver."""
    tiers = np.where(choices.feasible, choices.types.tier, np.inf).min(axis=1, initial=np.inf).tolist()
    tier_of = dict(zip(choices.templates, choices.types.tier.tolist(), strict=False))
    for key, pod_class in pod_groups.class_of.items():
        node = solution.placed.get(key)
        tier = np.inf if node is None else tier_of[solution.nodes[node]] if node in solution.nodes else 0
        if tiers[pod_class] < tier:
            return False
    bound = plain_bound(_relaxed(pod_groups, choices, solution, pod_groups.costs)) if solution.nodes else 0
    return solution.cost(pod_groups, pod_groups.costs) <= bound * (1 + _TOLERANCE)


def assess(pod_groups: PodGroups, choices: NodeChoices, solution: Solution, greedy: Solution) -> Mix | None:
    if not solution.nodes:
        return None
    templates = (*solution.nodes.values(), *greedy.nodes.values())
    if any(each.price_per_hour != each.price_for_choosing for each in solution.nodes.values()):
        return None  # it was chosen by on-demand prices, and spot prices are unknown
    priced = all(template.price_for_choosing is not None for template in templates)
    costs = pod_groups.costs if priced else pod_groups.sizes
    problem, cost = _relaxed(pod_groups, choices, solution, costs), solution.cost(pod_groups, costs)
    bound = plain_bound(problem)
    if cost > bound * (1 + _TOLERANCE):
        bound = max(bound, solved_bound(problem, cost))
    if abs(cost - bound) <= cost * 1e-6:  # the solver's own precision
        bound = cost
    return Mix("price" if priced else "size", round(cost, 9), round(bound, 9), round(greedy.cost(pod_groups, costs), 9))


def _relaxed(pod_groups: PodGroups, choices: NodeChoices, solution: Solution, costs: Floats) -> Problem:
    """The problem of placing the same pods, on groups no less preferred, under only the rules that every plan keeps."""
    type_of = choices.type_of | {name: choices.templates.index(each) for name, each in solution.nodes.items()}
    on_types = Counter(
        (pod_groups.class_of[key], type_of[node]) for key, node in solution.placed.items() if node in type_of
    )
    counts: Counter[tuple[int, float]] = Counter()
    for (pod_class, node_type), count in sorted(on_types.items()):
        # Leaving a pod out only lowers the bound, so that is done wherever the node types may not show all its choices.
        if choices.feasible[pod_class, node_type] and not choices.fits_elsewhere[pod_class]:
            counts[pod_class, choices.priorities[node_type] if node_type < len(choices.templates) else -np.inf] += count
    classes = [pod_groups.classes[pod_class] for pod_class, _ in counts]
    amounts = np.array([pod_groups.in_dimensions(each.requests, each.own_slots, each.devices) for each in classes])
    lowest = np.array([priority for _, priority in counts], dtype=np.float64)
    return Problem(
        replace(choices.types, cost=choices.by_type(costs), tier=np.zeros_like(choices.types.tier)),
        amounts.reshape(len(classes), pod_groups.capacity.shape[1]),
        np.array(list(counts.values()), dtype=np.int64),
        choices.feasible[[pod_class for pod_class, _ in counts]] & (choices.priorities >= lowest[:, None]),
        np.zeros(len(classes), dtype=np.int64),
        [pod_class.conflicts for pod_class in classes],
    )
