"""Node selectors and node affinity."""

from collections.abc import Iterator

import numpy as np

from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.index.node_match import match_term, selected
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.normalize import Points, share_of_best

_MISMATCH = Reason(
    "node-affinity",
    "node(s) didn't match Pod's node affinity/selector",
    fix="Check the pod's nodeSelector and node affinity against the nodes' labels.",
)


def reject(state: CycleState) -> Iterator[Rejection]:
    if state.shape.node_selector or state.shape.node_affinity.required:
        yield Rejection(~selected(state.nodes, state.shape), _MISMATCH)


def score(state: CycleState, feasible: Mask) -> Scores | int:
    nodes, preferred = state.nodes, state.shape.node_affinity.preferred
    if not preferred:
        return 0

    def sum_weights() -> Points:
        raw = np.zeros(nodes.size, dtype=np.int32)
        for term in preferred:
            raw[match_term(nodes, term.preference)] += term.weight
        return raw

    return share_of_best(nodes.memo((score, preferred), sum_weights), feasible)
