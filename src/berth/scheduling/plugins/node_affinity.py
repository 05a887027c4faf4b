"""NodeAffinity: the pod's nodeSelector, and its required and preferred node affinity, with its profile's."""

from collections.abc import Hashable, Iterator

import numpy as np

from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.index.node_match import match_any_term, match_term, selected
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
_ENFORCED = Reason(
    "node-affinity",
    "node(s) didn't match scheduler-enforced node affinity",
    fix="Check the addedAffinity of the scheduler profile that the pod's schedulerName picks.",
)


class NodeAffinity(Plugin):
    name = "NodeAffinity"
    queueing_hints = {"node-affinity": [Change.NODE_ADDED_OR_UPDATED]}

    def applies_to(self, pod: PodTraits) -> bool:
        spec, added = pod.shape.spec, pod.args.node_affinity.added_affinity
        own = spec.node_selector or (spec.affinity and spec.affinity.node_affinity)
        return bool(own or added.required or added.preferred)

    def node_rules(self, pod: PodTraits) -> Hashable:
        return pod.shape.node_selector, pod.shape.node_affinity.required, pod.shape.node_affinity.preferred

    def filter(self, state: CycleState) -> Iterator[Rejection]:
        if added := state.args.node_affinity.added_affinity.required:
            yield Rejection(~match_any_term(state.nodes, added), _ENFORCED)
        if state.shape.node_selector or state.shape.node_affinity.required:
            yield Rejection(~selected(state.nodes, state.shape), _MISMATCH)

    def score(self, state: CycleState, feasible: Mask) -> Scores | int:
        nodes, preferred = (
            state.nodes,
            state.shape.node_affinity.preferred + state.args.node_affinity.added_affinity.preferred,
        )
        if not preferred:
            return 0

        def sum_weights() -> Points:
            raw = np.zeros(nodes.size, dtype=np.int32)
            for term in preferred:
                raw[match_term(nodes, term.preference)] += term.weight
            return raw

        return share_of_best(nodes.label_memo((self, preferred), sum_weights), feasible)
