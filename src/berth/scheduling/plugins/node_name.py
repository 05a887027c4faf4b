"""Pods that name their node."""

from collections.abc import Iterator

from berth.reason import Reason
from berth.scheduling.cycle_state import Attempt, Rejection

_OTHER_NAME = Reason("node-name", "node(s) didn't match the requested node name")
_NOT_PINNED = Reason("node-affinity", "node(s) didn't satisfy plugin(s) [NodeAffinity]")


def reject(attempt: Attempt) -> Iterator[Rejection]:
    if attempt.pod.pinned_to:
        yield Rejection(~attempt.nodes.named(attempt.pod.pinned_to), _NOT_PINNED)
    elif (names := attempt.shape.named_nodes) is not None:
        yield Rejection(~attempt.nodes.named(*names), _NOT_PINNED)
    if attempt.pod.requested_node:
        yield Rejection(~attempt.nodes.named(attempt.pod.requested_node), _OTHER_NAME)
