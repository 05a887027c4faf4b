"""What each node has and what its pods ask of it, before and after a plan."""

from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from berth.autoscaler.result import Plan
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod


class Amount(NamedTuple):
    used: int
    limit: int | None  # None for a driver that sets none


class Usage(NamedTuple):
    node: Node
    cpu: Amount  # millicores
    memory: Amount  # bytes
    pods: Amount
    slots: dict[str, Amount]  # by the drivers that the node lists
    unlisted: dict[str, int]  # volumes of drivers that it does not list, whose limit is unknown


class Fate(StrEnum):
    """What a plan does to a node, the most notable first."""

    ADDED = "added"
    BOOTING = "booting"
    REMOVED = "removed"
    CHANGED = "changed"
    UNCHANGED = "unchanged"


class NodeChange(NamedTuple):
    name: str
    fate: Fate
    before: Usage | None  # None if the node is yet to come
    after: Usage | None  # None if it goes


def usage_by_node(cluster: Cluster) -> dict[str, Usage]:
    infos = cluster.nodes.infos
    return {name: _usage(node, infos[name]) for name, node in cluster.all(Node).items()}


def node_changes(before: dict[str, Usage], cluster: Cluster, plan: Plan) -> list[NodeChange]:
    """Each node's change, sorted by name. Pass the cluster as `make_plan` left it, with nothing removed yet."""
    with cluster.what_if():
        for removal in plan.scale_down:
            for key, node in removal.moves.items():
                cluster.upsert(replace(cluster.all(Pod)[key], node_name=node))
        after = usage_by_node(cluster)
    for removal in plan.scale_down:
        del after[removal.node]
    added = {name for entry in plan.scale_up for name in entry.nodes}
    pairs = ((name, before.get(name), after.get(name)) for name in sorted(before | after))
    return [NodeChange(name, Fate.ADDED if name in added else _fate(old, new), old, new) for name, old, new in pairs]


def _usage(node: Node, info: NodeInfo) -> Usage:
    cpu, memory = (Amount(info.requested.get(name, 0), info.allocatable.get(name, 0)) for name in ("cpu", "memory"))
    taken = {driver: use.taken for driver, use in info.slots.items() if use.taken}
    slots = {driver: Amount(taken.pop(driver, 0), limit) for driver, limit in (info.attach_limits or {}).items()}
    return Usage(node, cpu, memory, Amount(len(info.pods), info.allocatable.get("pods", 0)), slots, taken)


def _fate(before: Usage | None, after: Usage | None) -> Fate:
    if after is None:
        return Fate.REMOVED
    # A plan rewrites a Node only to show it as it will be once it has booted.
    if before is None or before.node is not after.node:
        return Fate.BOOTING
    return Fate.UNCHANGED if before == after else Fate.CHANGED
