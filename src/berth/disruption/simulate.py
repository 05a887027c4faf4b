"""Whether a node's pods have somewhere to go. It moves them in the cluster, so call it inside a what-if."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from berth.cluster.index.arrays import Mask
from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.reason import Reason
from berth.scheduling.engine import ATTACH_LIMITS, RESOURCES, TAINTS, Fit, describe, evaluate
from berth.scheduling.plugins import node_resources
from berth.scheduling.plugins.node_resources import Scoring

Grow = Callable[[Pod], bool]
"""Adds a node that the pod would fit on, if an autoscaler could."""


class Relocation(NamedTuple):
    pinned: list[Pod]  # no other node could ever take them, so they wait for this one to come back
    no_room: Reason | None


def relocate(cluster: Cluster, pods: Iterable[Pod], closed: set[str], grow: Grow) -> Relocation:
    """`closed` names the nodes that are out of use for now, the pods' own among them.

    It goes on past a pod with no room, since a surge may start anyway and must know every pod that would be stranded.
    """
    pinned, no_room, shut = [], None, cluster.nodes.named(*closed)
    for pod in sorted(pods, key=lambda pod: (-pod.shape.scored_cpu, -pod.shape.scored_memory, pod.key)):
        if pod.metadata.controller is None and pod.node_name:
            continue
        cluster.delete(Pod, pod.key)
        unbound = replace(pod, node_name="")
        fit = evaluate(cluster, unbound)
        if _put(fit, shut):
            continue
        if pod.node_name and not _could_ever_move(fit, pod.node_name, shut):
            cluster.upsert(pod)
            pinned.append(pod)
            continue
        has_grown = grow(unbound)
        shut = cluster.nodes.named(*closed)  # even a node that was only tried can add rows
        if not (has_grown and _put(evaluate(cluster, unbound), shut)) and pod.node_name:
            no_room = no_room or _no_room(cluster, unbound, pod.node_name)
    return Relocation(pinned, no_room)


def _put(fit: Fit, closed: Mask) -> bool:
    state = fit.state
    ranking = (node_resources.score(state, Scoring.SPREAD) + 1) * (fit.feasible & ~closed)
    if not (best := ranking[ranking.argmax()]):
        return False
    (rows,) = (ranking == best).nonzero()
    row = int(rows[state.nodes.name_rank[rows].argmin()])
    state.cluster.upsert(replace(state.pod, node_name=state.nodes.at(row).name))
    return True


def _could_ever_move(fit: Fit, own: str, closed: Mask) -> bool:
    """Whether only room, or a node that is closed for now, is in its way."""
    nodes = fit.state.nodes
    possible = nodes.present & ~nodes.named(own)
    for rule, rejection in fit.rejections:
        if rule is TAINTS and _is_about_state(rejection.reason):
            possible &= ~rejection.nodes | closed
        elif rule is not RESOURCES and not (rule is ATTACH_LIMITS and rejection.reason.code == "attach-slots-full"):
            possible &= ~rejection.nodes
    return bool(fit.hold or possible.any())


def _is_about_state(reason: Reason) -> bool:
    return reason.detail is None or reason.detail.startswith("node.kubernetes.io/")


def _no_room(cluster: Cluster, pod: Pod, own: str) -> Reason:
    with cluster.what_if():
        cluster.delete(Node, own)
        summary = describe(evaluate(cluster, pod).summary(), len(cluster.nodes.names))
    message = f"pod {pod.key} has nowhere to go: {summary}"
    return Reason("no-room", message, pod.ref, "Add a node first, or replace nodes with --max-surge.")
