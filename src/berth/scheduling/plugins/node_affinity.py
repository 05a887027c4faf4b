"""NodeAffinity: the pod's nodeSelector, and its required and preferred node affinity."""

from collections.abc import Iterator

import numpy as np

from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.index.node_match import match_term, selected
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.events import Change
from berth.scheduling.framework import Plugin, PodTraits
from berth.scheduling.normalize import Points, share_of_best

_MISMATCH = Reason(
    "node-affinity",
    "node(s) didn't match Pod's node affinity/selector",
    fix="Check the pod's nodeSelector and node affinity against the nodes' labels.",
)


class NodeAffinity(Plugin):
    name = "NodeAffinity"
    queueing_hints = {"node-affinity": [Change.NODE_ADDED_OR_UPDATED]}

    def applies_to(self, pod: PodTraits) -> bool:
        return bool(pod.shape.spec.node_selector or (pod.shape.spec.affinity and pod.shape.spec.affinity.node_affinity))

    def filter(self, state: CycleState) -> Iterator[Rejection]:
        if state.shape.node_selector or state.shape.node_affinity.required:
            yield Rejection(~selected(state.nodes, state.shape), _MISMATCH)

    def score(self, state: CycleState, feasible: Mask) -> Scores | int:
        nodes, preferred = state.nodes, state.shape.node_affinity.preferred
        if not preferred:
            return 0

        def sum_weights() -> Points:
            raw = np.zeros(nodes.size, dtype=np.int32)
            for term in preferred:
                raw[match_term(nodes, term.preference)] += term.weight
            return raw

        return share_of_best(nodes.memo((self, preferred), sum_weights), feasible)
