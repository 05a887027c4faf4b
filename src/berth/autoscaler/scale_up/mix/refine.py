"""Packs a plan's pods again, into whole numbers of nodes that are chosen beforehand.

Filling nodes one by one leaves an ending that wastes up to a node in each zone, which matters unless the plan is large.
"""

from collections import Counter

import numpy as np

from berth.autoscaler.scale_up.mix.dive import Dive
from berth.autoscaler.scale_up.mix.patterns import MOST_CLASSES, MOST_TYPES, NEAR_ENOUGH
from berth.autoscaler.scale_up.mix.problem import NodeTypes, PackedNode, Problem
from berth.autoscaler.scale_up.mix.relaxation import Relaxation
from berth.cluster.index.arrays import Ints
from berth.progress import Progress

_MOST_TRIES = 3


def refine(problem: Problem, packed_nodes: list[PackedNode], progress: Progress) -> list[PackedNode]:
    """Nodes for the same pods, with no pod on a less preferred type. They are these, unless cheaper ones are found."""
    types, first = problem.types, _first_to_repack(problem, packed_nodes)
    kept, old = packed_nodes[:first], packed_nodes[first:]
    old_types = [packed.node_type for packed in old]
    if not types.cost[old_types].any():
        return packed_nodes
    offered = np.arange(len(types.cost)) if len(types.cost) <= MOST_TYPES else np.unique(old_types)
    on_nodes = [Counter((each, int(types.tier[packed.node_type])) for each in packed.classes) for packed in old]
    counts = sum(on_nodes, Counter())
    classes, tiers = np.array(list(counts)).T
    limits = types.limits - types.uses[:, [packed.node_type for packed in kept]].sum(axis=1)
    part = Problem(
        NodeTypes(types.capacity[offered], types.cost[offered], types.tier[offered], types.uses[:, offered], limits),
        problem.amounts[classes],
        np.array(list(counts.values())),
        problem.feasible[np.ix_(classes, offered)] & (types.tier[offered] <= tiers[:, None]),
        np.zeros_like(classes),
        [problem.conflicts[each] for each in classes.tolist()],
    )
    slack = NEAR_ENOUGH * types.cost[[packed.node_type for packed in packed_nodes]].sum()
    pods = [[on_node[each] for each in counts] for on_node in on_nodes]
    found = _cheaper(part, np.column_stack((np.searchsorted(offered, old_types), pods)), slack, progress)
    if found is None:
        return packed_nodes
    return kept + [PackedNode(int(offered[each[0]]), tuple(np.repeat(classes, each[1:]).tolist())) for each in found]


def _first_to_repack(problem: Problem, packed_nodes: list[PackedNode]) -> int:
    """The nodes filled last are the worst, so as many of those are taken as the pattern program has room for."""
    classes, node_types = set[tuple[int, int]](), set[int]()
    for position, packed in reversed(list(enumerate(packed_nodes))):
        classes.update((each, problem.types.tier[packed.node_type]) for each in packed.classes)
        node_types.add(packed.node_type)
        if len(classes) > MOST_CLASSES or len(node_types) > MOST_TYPES:
            return position + 1
    return 0


def _cheaper(problem: Problem, patterns: Ints, slack: float, progress: Progress) -> list[Ints] | None:
    """Nodes that cost less than these, each as a pattern. It stops trying once it is within `slack` of a bound."""
    costs, relaxation, dive = problem.types.cost, Relaxation(problem, all_pods=True), Dive(problem, patterns)
    best, cost, bound, nodes = None, costs[patterns[:, 0]].sum(), relaxation.least_cost(), None
    for tries in range(_MOST_TRIES):
        by_type = tries > 1
        if tries and cost - bound > slack:
            raised, nodes = relaxation.least_cost_in_whole_nodes(by_type)
            bound = max(bound, raised)
        if cost - bound <= slack:
            break
        if nodes is not None:
            dive.aim_at(nodes, by_type)
        if found := dive.cheaper_than(cost * (1 - 1e-9), progress):
            best, cost = found, sum(costs[each[0]] for each in found)
    return best
