"""The nominated pods for which a pod must leave room. Hundreds may wait for their victims, so these are cached."""

from collections.abc import Iterable

import numpy as np

from berth.cluster.index.arrays import Ints, Rows
from berth.cluster.index.columns import clamped
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.scheduling.cycle_state import CycleState


def nominees_ahead(cluster: Cluster, pod: Pod, node: str) -> list[Pod]:
    """The other pods that are nominated for this node and have at least this pod's priority."""
    return [other for other in _at_least(cluster, pod.shape.priority, node) if other.key != pod.key]


def _at_least(cluster: Cluster, priority: int, node: str) -> list[Pod]:
    return [pod for pod in cluster.nominees.get(node, {}).values() if pod.shape.priority >= priority]


def nominees_by_node(state: CycleState) -> dict[str, list[Pod]]:
    """`nominees_ahead` for each node that has any."""
    cluster, nodes, priority = state.cluster, state.nodes, state.shape.priority

    def update(by_row: dict[int, tuple[str, list[Pod]]], rows: Rows) -> None:
        for info in nodes.each(rows):
            is_nominated = info.name in cluster.nominees and nodes.infos.get(info.name) is info
            if is_nominated and (pods := _at_least(cluster, priority, info.name)):
                by_row[info.row] = info.name, pods
            else:
                by_row.pop(info.row, None)

    ahead = dict(nodes.kept_current((nominees_by_node, priority), dict, update).values())
    if own := _own_node(state):
        ahead[own.name] = nominees_ahead(cluster, state.pod, own.name)
        if not ahead[own.name]:
            del ahead[own.name]
    return ahead


def free_beside_nominees(state: CycleState) -> Ints:
    """For each resource in `state.requests`, what each node has free once `nominees_ahead` are there."""
    cluster, nodes, priority, resources = state.cluster, state.nodes, state.shape.priority, tuple(state.requests)

    def compute(rows: Rows) -> Ints:
        table = np.empty((len(resources), nodes.size if isinstance(rows, slice) else len(rows)), dtype=np.int64)
        for number, name in enumerate(resources):
            table[number] = nodes.columns.free(name)[rows]
        for column, info in enumerate(nodes.each(rows)):
            if info.name in cluster.nominees:
                table[:, column] = _free_beside(info, _at_least(cluster, priority, info.name), resources)
        return table

    free = nodes.derived((free_beside_nominees, priority, resources), compute)
    if own := _own_node(state):
        free = free.copy()
        free[:, own.row] = _free_beside(own, nominees_ahead(cluster, state.pod, own.name), resources)
    return free


def _own_node(state: CycleState) -> NodeInfo | None:
    """The node on which the caches count the pod itself."""
    stored = state.cluster.pending.get(state.pod.key)
    return state.nodes.infos.get(stored.nominated_node) if stored and stored.nominated_node else None


def _free_beside(info: NodeInfo, pods: list[Pod], resources: Iterable[str]) -> list[int]:
    return [clamped(info.free(name) - sum([pod.shape.requests.get(name, 0) for pod in pods])) for name in resources]
