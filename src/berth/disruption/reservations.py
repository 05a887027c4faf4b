"""Keeps room for the pods that are already on the move, before any further node is considered for removal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from berth.cluster.index.arrays import Mask
from berth.cluster.state import Cluster, WhatIf
from berth.disruption.policy import Fate
from berth.disruption.simulate import Destinations, QuickMove, Removal, simulate_removal
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import evaluate
from berth.scheduling.framework import Filters


class Reservations:
    """Places the pods of nodes that are leaving, the replacements of terminating pods, and pending pods.

    It changes the cluster, so make and use it inside one what-if. A pending pod that is too large for every node
    competes only for nodes that an autoscaler could add. Trying those is slow, so it waits until another pod needs one.
    """

    def __init__(
        self,
        destinations: Destinations,
        leaving: Iterable[str],
        waiting: list[Pod],
        starts_first: Callable[[Pod], bool] | None = None,
    ) -> None:
        """`starts_first` picks the pods of a trial's node whose replacements must fit while they still run."""
        self._starts_first, self._keeps_promises = starts_first, False
        cluster = self._cluster = destinations.cluster
        fates = dict.fromkeys(leaving, Fate.DELETED)
        self._cordoned = set(fates)
        closed = ~destinations.open_nodes() | cluster.nodes.named(*fates)
        self._destinations = replace(destinations, closed=closed, cordoned=self._cordoned)
        samples = {pod.shape: pod for pod in waiting if not pod.node_name}
        too_large = {shape for shape, pod in samples.items() if is_too_large(cluster, pod, ~closed)}
        self._deferred = [pod for pod in waiting if not pod.node_name and pod.shape in too_large]
        with cluster.what_if() as trial:
            others = [pod for pod in waiting if pod.node_name or pod.shape not in too_large]
            self.reserved = simulate_removal(self._destinations, fates, others)
            if not (self._deferred and self.reserved.new_nodes):
                trial.keep()
        if not trial.kept:
            self._deferred, self.reserved = [], simulate_removal(self._destinations, fates, waiting)

    @contextmanager
    def trial(
        self, node: str, fate: Fate, avoid: Iterable[str] = (), stop_early: bool = False, pack: bool = False
    ) -> Iterator[tuple[WhatIf, Removal]]:
        """Simulates the removal of one more node, with no pod going to `avoid`. Keep the what-if to let it stand."""
        cluster, destinations = self._cluster, self._destinations
        if pack:
            destinations = replace(destinations, pack=True)
        if avoid:
            destinations = replace(destinations, closed=~destinations.open_nodes() | cluster.nodes.named(*avoid))
        while True:
            add_node = None if self._deferred else destinations.add_node
            with cluster.what_if() as trial:
                self._withdraw_promises(node)
                removal = simulate_removal(
                    replace(destinations, add_node=add_node, starts_first=self._starts_first),
                    {node: fate},
                    stop_early=stop_early,
                )
                if not (self._deferred and removal.unplaced):
                    yield trial, removal
                    break
            simulate_removal(self._destinations, {}, self._deferred)
            self._deferred = []
        if trial.kept:
            self.count_as_leaving(node)
            self.close([node])

    def count_as_leaving(self, node: str) -> None:
        """For a closed node whose pods have been moved. Later trials take it to be cordoned."""
        self._cordoned.add(node)

    def keep_promises(self) -> None:
        """From now on, the pods for which room is kept on a trial's node must always find other room."""
        self._keeps_promises = True

    def move_with(self, move_quickly: QuickMove) -> None:
        """From now on, a trial runs the filters only for the pods that this function does not move."""
        self._destinations = replace(self._destinations, move_quickly=move_quickly)

    def open_nodes(self) -> Mask:
        return self._destinations.open_nodes()

    def reopen(self, names: Iterable[str]) -> None:
        """Lets pods go to these closed nodes from now on, unless they are not ready."""
        nodes = self._cluster.all(Node)
        ready = self._cluster.nodes.named(*(name for name in names if not nodes[name].is_unready))
        self._destinations = replace(self._destinations, closed=~(self.open_nodes() | ready))

    def close(self, names: Iterable[str]) -> None:
        """Lets no more pods go to these nodes."""
        closed = ~self.open_nodes() | self._cluster.nodes.named(*names)
        self._destinations = replace(self._destinations, closed=closed)

    def _withdraw_promises(self, node: str) -> None:
        """While no node is out, room that is only promised to pending pods must not stop every drain."""
        for key, target in () if self._cordoned or self._keeps_promises else self.reserved.moves.items():
            if target == node:
                self._cluster.delete(Pod, key)


def is_too_large(cluster: Cluster, pod: Pod, open_nodes: Mask) -> bool:
    """Whether none of these nodes has room for the pending pod, whatever its other rules allow."""
    return not (evaluate(cluster, pod, Filters.CAPACITY).feasible & open_nodes).any()
