"""Breaks the solver's ties as the greedy search does."""

import numpy as np

from berth.autoscaler.scale_up.mix.problem import PackedNode, Problem
from berth.cluster.index.arrays import Floats, Ints


def level(problem: Problem, packed_nodes: list[PackedNode], sizes: Floats, nodes: Ints) -> list[PackedNode]:
    """Gives each packed node the best type that its pods fit on: preferred, cheap, small, and then least used."""
    types, nodes, levelled = problem.types, nodes.copy(), []
    limits = types.limits - types.uses[:, [packed.node_type for packed in packed_nodes]].sum(axis=1)
    for packed in packed_nodes:
        classes = list(packed.classes)
        limits += types.uses[:, packed.node_type]
        fits = problem.feasible[classes].all(axis=0) & (types.capacity >= problem.amounts[classes].sum(axis=0)).all(
            axis=1
        )
        fits &= problem.within_limits(limits)
        fits[packed.node_type] = True
        node_type = int(np.lexsort((nodes, sizes, types.cost, types.tier, ~fits))[0])
        limits -= types.uses[:, node_type]
        nodes[node_type] += 1
        levelled.append(PackedNode(node_type, packed.classes))
    return levelled
