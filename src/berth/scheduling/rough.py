"""Chooses nodes quickly for simulations of drains, where more than 100 nodes fit a pod.

There kube-scheduler scores only a sample of the nodes, so no one node is the right prediction. The rough choice passes
the same filters. It goes by soft taints and preferred node affinity, by how full each node is, and away from the pod's
replicas. A pod that states any other preference, or whose profile scores resources in another way, gets every score.
"""

from typing import NamedTuple

import numpy as np

from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.index.columns import ALL_SPARE
from berth.cluster.index.node_table import NodeTable
from berth.cluster.scheduler_config import Scoring
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.scheduling.choice import best_row, first_by_name
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.engine import Fit, evaluate
from berth.scheduling.framework import MAX_SCORE, Filters
from berth.scheduling.node_rules import NodeRules, rules_if_plain, rules_of

ALWAYS_SCORED = 100  # kube-scheduler samples only beyond this many feasible nodes
_POINT = ALL_SPARE // MAX_SCORE
REPLICA_TRIES = 8  # to find a node with no replica of the pod


class PlainNodes(NamedTuple):
    suitable: Mask  # for a plain pod, those that would fit it if they had room
    points: Scores


def node_if_plain(cluster: Cluster, pod: Pod, among: Mask, scoring: Scoring | None = None) -> str | None:
    """The rough choice for a plain pod, which needs nothing reserved. None if the pod must go through `evaluate`."""
    if len(among) <= ALWAYS_SCORED or not (rules := rules_if_plain(cluster, pod)):
        return None
    known, nodes = nodes_for(cluster, pod, rules), cluster.nodes
    feasible = with_room(nodes, cluster.as_filtered(pod).requests, known.suitable & among)
    if np.count_nonzero(feasible) <= ALWAYS_SCORED:
        return None
    return nodes.at(_best(nodes, pod, rules, known.points, feasible, scoring)).name


def rough_row(fit: Fit, scoring: Scoring | None = None, resources_only: bool = False) -> int | None:
    """The rough choice among the feasible rows where that is allowed, and otherwise what `best_row` gives."""
    state, pod = fit.state, fit.state.pod
    is_sampled = np.count_nonzero(fit.feasible) > ALWAYS_SCORED and not pod.nominated_node
    rules = rules_of(state.cluster, pod) if is_sampled else None
    if rules is None or not all(term.forbids for term, _ in state.terms_against):
        return best_row(fit, scoring, resources_only)
    return _best(state.nodes, pod, rules, node_points(state, rules), fit.feasible, scoring)


def _best(nodes: NodeTable, pod: Pod, rules: NodeRules, points: Scores, feasible: Mask, scoring: Scoring | None) -> int:
    spare = ALL_SPARE - nodes.columns.spare if rules.packs or scoring is Scoring.PACK else nodes.columns.spare
    total = points + (spare if rules.resource_weight == 1 else spare * rules.resource_weight)
    total *= feasible
    row = first_by_name(nodes, total)
    if rules.beside_replica and scoring is not Scoring.PACK and pod.metadata.owner_references:
        tried: list[int] = []
        while pod.shape in nodes.at(row).shapes and row not in tried and len(tried) < REPLICA_TRIES:
            tried.append(row)
            total[row] -= rules.beside_replica
            row = first_by_name(nodes, total)
    return row


def with_room(nodes: NodeTable, requests: dict[str, int], among: Mask) -> Mask:
    for resource, amount in nodes.requests_to_check(requests).items():
        among = among & (nodes.columns.free(resource) >= amount)
    return among


def nodes_for(cluster: Cluster, pod: Pod, rules: NodeRules) -> PlainNodes:
    """For all the plain pods with these rules."""

    def compute() -> PlainNodes:
        fit = evaluate(cluster, pod, Filters.BESIDES_REQUESTS)
        return PlainNodes(fit.feasible, node_points(fit.state, rules))

    return cluster.nodes.memo(rules, compute)


def node_points(state: CycleState, rules: NodeRules) -> Scores:
    """The scores that read only the nodes. They start high enough to stay positive on every feasible row."""
    nodes = state.nodes

    def compute() -> Scores:
        points = np.full(nodes.size, 1 + rules.beside_replica, dtype=np.int16)
        for plugin, weight in rules.node_scorers:
            points += plugin.score(state, nodes.present) * (weight * _POINT)
        return points

    return nodes.memo((node_points, rules), compute)
