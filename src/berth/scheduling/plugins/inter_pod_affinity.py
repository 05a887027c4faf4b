"""Pod affinity and anti-affinity, in both directions."""

from collections.abc import Iterator

import numpy as np

from berth.cluster.index.arrays import Floats, Mask, Scores
from berth.cluster.index.node_table import NodeTable
from berth.cluster.index.sparse_counter import Tally
from berth.kube.objects.pod_terms import Term
from berth.reason import Reason
from berth.scheduling.cycle_state import Attempt, Rejection

_NO_PEER = Reason("pod-affinity", "node(s) didn't match pod affinity rules")
_AVOIDS = Reason("pod-anti-affinity", "node(s) didn't match pod anti-affinity rules")
_AVOIDED = Reason("existing-pod-anti-affinity", "node(s) didn't satisfy existing pods anti-affinity rules")


def reject(attempt: Attempt) -> Iterator[Rejection]:
    nodes, occupancy = attempt.nodes, attempt.cluster.occupancy
    if required := [term for term in attempt.shape.terms if term.attracts and not term.weight]:
        yield Rejection(~_beside_peers(attempt, required), _NO_PEER)
    for term in attempt.shape.terms:
        if term.forbids and (others := occupancy.census(term.own_query)):
            yield Rejection(_sharing_domain(nodes, term, others), _AVOIDS, curable=True)
    for term, holders in attempt.terms_against:
        if term.forbids:
            yield Rejection(_sharing_domain(nodes, term, holders), _AVOIDED, curable=True)


def score(attempt: Attempt, feasible: Mask) -> Scores | int:
    census = attempt.cluster.occupancy.census
    pulls = [(term, census(term.own_query)) for term in attempt.shape.terms if term.weight]
    pulls += [(term, holders) for term, holders in attempt.terms_against if not term.forbids]
    raw: Floats | None = None
    for term, pods in pulls:
        if pods:
            label = attempt.nodes.label(term.topology_key)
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


def _sharing_domain(nodes: NodeTable, term: Term, pods: Tally) -> Mask:
    label = nodes.label(term.topology_key)
    occupied = np.zeros(len(label.values), dtype=np.bool_)
    occupied[label.codes[pods.rows]] = True
    occupied[0] = False
    return occupied.take(label.codes)


def _beside_peers(attempt: Attempt, terms: list[Term]) -> Mask:
    """A peer must match all terms. The first of a group that selects itself may start anywhere."""
    nodes, cluster = attempt.nodes, attempt.cluster
    peers = cluster.occupancy.census(*(term.own_query for term in terms))
    near = np.array([_sharing_domain(nodes, term, peers) for term in terms])
    if not near.any() and all(cluster.pods.selects(term.own_query, attempt.pod) for term in terms):
        near = np.array([nodes.label(term.topology_key).codes > 0 for term in terms])
    return np.asarray(near.all(axis=0))
