"""Pod affinity and anti-affinity, in both directions."""

from collections.abc import Iterator

import numpy as np

from berth.cluster.index.arrays import Floats, Mask, Scores
from berth.cluster.index.node_table import NodeTable
from berth.cluster.index.sparse_counter import SparseCounter
from berth.kube.objects.pod_terms import Term
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection

_NO_PEER = Reason("pod-affinity", "node(s) didn't match pod affinity rules")
_AVOIDS = Reason("pod-anti-affinity", "node(s) didn't match pod anti-affinity rules")
_AVOIDED = Reason("existing-pod-anti-affinity", "node(s) didn't satisfy existing pods anti-affinity rules")


def reject(state: CycleState) -> Iterator[Rejection]:
    nodes, occupancy = state.nodes, state.cluster.occupancy
    if required := [term for term in state.shape.terms if term.attracts and not term.weight]:
        yield Rejection(~_beside_peers(state, required), _NO_PEER)
    for term in state.shape.terms:
        if term.forbids and (others := occupancy.matching_pods(term.own_query)):
            yield Rejection(_sharing_domain(nodes, term, others), _AVOIDS, resolvable=True)
    for term, holders in state.terms_against:
        if term.forbids:
            yield Rejection(_sharing_domain(nodes, term, holders), _AVOIDED, resolvable=True)


def score(state: CycleState, feasible: Mask) -> Scores | int:
    matching_pods = state.cluster.occupancy.matching_pods
    pulls = [(term, matching_pods(term.own_query)) for term in state.shape.terms if term.weight]
    pulls += [(term, holders) for term, holders in state.terms_against if not term.forbids]
    raw: Floats | None = None
    for term, pods in pulls:
        if pods:
            label = state.nodes.label(term.topology_key)
            # Another pod's required affinity counts with weight 1.
            by_domain = label.totals(pods) * ((term.weight or 1) * (1 if term.attracts else -1))
            by_domain[0] = 0
            raw = by_domain[label.codes] if raw is None else raw + by_domain[label.codes]
    if raw is None:
        return 0
    among_feasible = raw[feasible]
    lowest, highest = among_feasible.min(), among_feasible.max()
    if lowest == highest:
        return 0
    scores: Scores = (100 * ((raw - lowest) * feasible / (highest - lowest))).astype(np.int16)
    return scores


def _sharing_domain(nodes: NodeTable, term: Term, pods: SparseCounter) -> Mask:
    label = nodes.label(term.topology_key)
    occupied = np.zeros(len(label.values), dtype=np.bool_)
    occupied[label.codes[pods.rows]] = True
    occupied[0] = False
    return occupied.take(label.codes)


def _beside_peers(state: CycleState, terms: list[Term]) -> Mask:
    """A peer must match all terms. The first of a group that selects itself may start anywhere."""
    nodes, cluster = state.nodes, state.cluster
    peers = cluster.occupancy.matching_pods(*(term.own_query for term in terms))
    near = np.array([_sharing_domain(nodes, term, peers) for term in terms])
    if not near.any() and all(cluster.pods.selects(term.own_query, state.pod) for term in terms):
        near = np.array([nodes.label(term.topology_key).codes > 0 for term in terms])
    return np.asarray(near.all(axis=0))
