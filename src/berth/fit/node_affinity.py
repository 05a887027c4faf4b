"""Node selectors and node affinity."""

from collections.abc import Iterator

import numpy as np

from berth.cluster.arrays import Mask, Scores
from berth.cluster.node_table import NodeTable
from berth.fit.attempt import Attempt, Rejection
from berth.fit.node_match import match_any_term, match_labels, match_term
from berth.fit.normalize import Points, share_of_best
from berth.kube.shape import Shape
from berth.reason import Reason

_MISMATCH = Reason(
    "node-affinity",
    "node(s) didn't match Pod's node affinity/selector",
    fix="Check the pod's nodeSelector and node affinity against the nodes' labels.",
)


def selected(nodes: NodeTable, shape: Shape) -> Mask:
    selector, required = shape.node_selector, shape.node_affinity.required
    return nodes.memo(
        (selected, selector, required), lambda: match_labels(nodes, selector) & match_any_term(nodes, required)
    )


def reject(attempt: Attempt) -> Iterator[Rejection]:
    if attempt.shape.node_selector or attempt.shape.node_affinity.required:
        yield Rejection(~selected(attempt.nodes, attempt.shape), _MISMATCH)


def score(attempt: Attempt, feasible: Mask) -> Scores | int:
    nodes, preferred = attempt.nodes, attempt.shape.node_affinity.preferred
    if not preferred:
        return 0

    def sum_weights() -> Points:
        raw = np.zeros(nodes.size, dtype=np.int32)
        for term in preferred:
            raw[match_term(nodes, term.preference)] += term.weight
        return raw

    return share_of_best(nodes.memo((score, preferred), sum_weights), feasible)
