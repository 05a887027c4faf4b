"""NodeName: a pod that names its node, with nodeName or with node affinity on metadata.name."""

from collections.abc import Hashable, Iterator

from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.events import Change
from berth.scheduling.framework import Plugin, PodTraits

_OTHER_NAME = Reason("node-name", "node(s) didn't match the requested node name")
_NOT_PINNED = Reason("node-affinity", "node(s) didn't satisfy plugin(s) [NodeAffinity]")


class NodeName(Plugin):
    """Rejects all nodes but those that the pod names, in nodeName or, as kube-scheduler's pre-filter, in affinity."""

    name = "NodeName"
    queueing_hints = {code: [Change.NODE_ADDED_OR_UPDATED] for code in ("node-name", "node-affinity")}

    def applies_to(self, pod: PodTraits) -> bool:
        return pod.names_node or bool(pod.shape.spec.affinity and pod.shape.named_nodes is not None)

    def filter(self, state: CycleState) -> Iterator[Rejection]:
        if state.pod.pinned_to:
            yield Rejection(~state.nodes.named(state.pod.pinned_to), _NOT_PINNED)
        elif (names := state.shape.named_nodes) is not None:
            yield Rejection(~state.nodes.named(*names), _NOT_PINNED)
        if state.pod.requested_node:
            yield Rejection(~state.nodes.named(state.pod.requested_node), _OTHER_NAME)

    def signature(self, state: CycleState) -> Hashable:
        return state.pod.pinned_to, state.pod.requested_node
