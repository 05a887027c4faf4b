"""Pods that name their node."""

from collections.abc import Iterator

from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection

_OTHER_NAME = Reason("node-name", "node(s) didn't match the requested node name")
_NOT_PINNED = Reason("node-affinity", "node(s) didn't satisfy plugin(s) [NodeAffinity]")


def reject(state: CycleState) -> Iterator[Rejection]:
    if state.pod.pinned_to:
        yield Rejection(~state.nodes.named(state.pod.pinned_to), _NOT_PINNED)
    elif (names := state.shape.named_nodes) is not None:
        yield Rejection(~state.nodes.named(*names), _NOT_PINNED)
    if state.pod.requested_node:
        yield Rejection(~state.nodes.named(state.pod.requested_node), _OTHER_NAME)
