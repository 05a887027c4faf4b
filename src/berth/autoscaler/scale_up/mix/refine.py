"""Packs a plan's pods again, into whole numbers of nodes that are chosen beforehand.

Filling nodes one by one leaves an ending that wastes up to a node in each zone, which matters unless the plan is large.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from berth.autoscaler.scale_up.mix.coarse import FEW_PAIRS, coarsen
from berth.autoscaler.scale_up.mix.dive import Dive
from berth.autoscaler.scale_up.mix.patterns import MOST_CLASSES, MOST_TYPES, NEAR_ENOUGH
from berth.autoscaler.scale_up.mix.problem import NodeTypes, PackedNode, Problem
from berth.autoscaler.scale_up.mix.relaxation import Relaxation
from berth.autoscaler.scale_up.mix.swaps import Swaps
from berth.cluster.index.arrays import Ints
from berth.progress import Progress

_MOST_TRIES = 3
_MOST_PODS = 500
_SPARE_SHARES = (0, 0.015, 0.035)

_Search = Callable[[Problem, Ints, float, Progress], list[Ints] | None]
"""Finds nodes that cost less than these, each as a pattern. It stops trying once it is this near to a bound."""


def refine(problem: Problem, packed_nodes: list[PackedNode], progress: Progress) -> list[PackedNode]:
    """Nodes for the same pods, with no pod on a less preferred type. They are these, unless cheaper ones are found."""
    packed_nodes = _repack(problem, packed_nodes, _first_to_dive(problem, packed_nodes), _by_diving, progress)
    return _repack(problem, packed_nodes, _first_to_swap(packed_nodes), _by_swaps, progress)


def _repack(
    problem: Problem, packed_nodes: list[PackedNode], first: int, search: _Search, progress: Progress
) -> list[PackedNode]:
    """Searches for cheaper nodes for the pods from the `first` node on. The nodes filled last are the worst."""
    types = problem.types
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
    found = search(part, np.column_stack((np.searchsorted(offered, old_types), pods)), slack, progress)
    if found is None:
        return packed_nodes
    return kept + [PackedNode(int(offered[each[0]]), tuple(np.repeat(classes, each[1:]).tolist())) for each in found]


def _first_to_swap(packed_nodes: list[PackedNode]) -> int:
    pods_to_the_end = np.cumsum([len(packed.classes) for packed in reversed(packed_nodes)])
    return int(np.count_nonzero(pods_to_the_end > _MOST_PODS))


def _first_to_dive(problem: Problem, packed_nodes: list[PackedNode]) -> int:
    """As many nodes are taken as the pattern program has room for."""
    classes, node_types = set[tuple[int, int]](), set[int]()
    for position, packed in reversed(list(enumerate(packed_nodes))):
        classes.update((each, problem.types.tier[packed.node_type]) for each in packed.classes)
        node_types.add(packed.node_type)
        if len(classes) > MOST_CLASSES or len(node_types) > MOST_TYPES:
            return position + 1
    return 0


def _by_swaps(problem: Problem, patterns: Ints, slack: float, progress: Progress) -> list[Ints] | None:
    """Tries the relaxation's whole nodes, and then those that it would choose with a little capacity kept spare."""
    types, tried = problem.types, set[bytes]()
    cost, coarse = types.cost[patterns[:, 0]].sum(), coarsen(problem, round_down=False, most_pairs=FEW_PAIRS)[0]
    if cost <= slack or cost - Relaxation(coarse, all_pods=True).least_cost() <= slack:
        return None
    for number, spare in enumerate(_SPARE_SHARES):
        progress("Swapping pods between the mix's nodes", number, len(_SPARE_SHARES))
        smaller = replace(coarse, types=replace(types, capacity=np.ceil(types.capacity * (1 - spare))))
        nodes = Relaxation(smaller, all_pods=True).least_cost_in_whole_nodes(by_type=True)[1]
        if nodes is None or cost - nodes @ types.cost <= (cost * 1e-9 if spare else slack):
            break
        # The relaxation may take any number of nodes that cost nothing.
        nodes = np.where(types.cost > 0, nodes, np.minimum(nodes, problem.counts @ problem.feasible))
        node_types: Ints | None = np.repeat(np.arange(len(nodes)), nodes.astype(np.int64))
        # The relaxation often gives a zone only just enough.
        for _ in range(2):
            if node_types is None or (key := np.sort(node_types).tobytes()) in tried:
                break
            tried.add(key)
            if (types.uses[:, node_types].sum(axis=1) > types.limits).any():
                break
            if found := (swaps := Swaps(problem, node_types)).patterns():
                return found
            node_types = swaps.rebalanced()
    return None


def _by_diving(problem: Problem, patterns: Ints, slack: float, progress: Progress) -> list[Ints] | None:
    """Generates patterns, and rounds the linear program over them."""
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
