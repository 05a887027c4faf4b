"""Estimates the CPU and memory that updated nodes will have free, as the nodes in progress come back."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np

from berth.cluster.index.arrays import Mask, NodeBits, as_mask
from berth.disruption.policy import must_leave
from berth.kube.objects.pod import Pod
from berth.upgrade.drain_times import DrainTimes
from berth.upgrade.state import NodeInProgress, Phase

_NOT_YET_EMPTY = (Phase.PROVISIONING, Phase.CORDONING, Phase.DRAINING)


class UpdatedRoom:
    """Make one for each pick, outside its what-if. A node that is not in progress is taken to start now.

    The simulation of a drain does not show this. It keeps room for the drains under way on any node, whereas the soft
    taint sends their pods to the updated ones.
    """

    def __init__(
        self, drains: DrainTimes, left: Collection[str], active: Mapping[str, NodeInProgress], now: float
    ) -> None:
        self._drains, self._cluster = drains, drains.simulator.cluster
        self._left, self._active, self._now = left, active, now
        infos, columns = self._cluster.nodes.infos, self._cluster.nodes.columns
        draining = (name for name, entry in active.items() if entry.phase in _NOT_YET_EMPTY and name in infos)
        self._pods = {name: list(infos[name].pods.values()) for name in draining}
        self._free = np.array([columns.free("cpu"), columns.free("memory")], np.float64).clip(min=0)
        self._requested = columns.load[2:4].copy()
        self._stopping: dict[str, float] = {}

    @cached_property
    def _updated(self) -> Mask:
        """The nodes that are updated, in progress, or not to be updated at all."""
        return ~self._mask(self._left)

    @cached_property
    def _stopping_slowly(self) -> list[tuple[float, Pod]]:
        return [
            (max(pod.shape.grace_seconds - self._draining_for(name), 0), pod)
            for name, pods in self._pods.items()
            for pod in self._drains.slow_pods_among(pods)
        ]

    def slow_pods(self, started: set[str]) -> list[tuple[float, Pod]]:
        """The slow pods of these nodes, each with the seconds until it is gone."""
        new = (pod for name in started.difference(self._active) for pod in self._drains.slow_pods(name))
        return [*self._stopping_slowly, *((pod.shape.grace_seconds, pod) for pod in new)]

    def back_in(self, node: str) -> float:
        """The seconds until the node has been updated."""
        return self._empty_in(node) + self._drains.times.node

    def among(self, destinations: NodeBits, names: Iterable[str]) -> list[str]:
        infos = self._cluster.nodes.infos
        return [name for name in names if name in infos and destinations >> infos[name].row & 1]

    def suffices(self, destinations: NodeBits, leaving: list[str], after: float, margin: float = 1) -> bool:
        """Whether the destinations that are updated `after` so many seconds have room for all the pods of `leaving`."""
        size = self._free.shape[1]
        out, back = self._mask(leaving), self._mask(name for name in leaving if self.back_in(name) <= after)
        staying = as_mask(destinations & ((1 << size) - 1), size) & self._updated & ~out
        room = self._free[:, staying | back].sum(axis=1) + self._requested[:, back].sum(axis=1)
        return bool((self._requested[:, out].sum(axis=1) * margin <= room).all())

    def _empty_in(self, node: str) -> float:
        """Negative if the node is empty already."""
        if (entry := self._active.get(node)) is None:
            return self._drains.stopping(node)
        if entry.phase not in _NOT_YET_EMPTY:
            return entry.last_progress - self._now
        if node not in self._stopping:
            going = (pod for pod in self._pods.get(node, ()) if must_leave(self._cluster, pod))
            self._stopping[node] = max((pod.shape.grace_seconds for pod in going), default=0)
        return max(self._stopping[node] - self._draining_for(node), 0)

    def _draining_for(self, node: str) -> float:
        entry = self._active[node]
        return 0 if entry.phase is Phase.PROVISIONING else self._now - entry.since

    def _mask(self, names: Iterable[str]) -> Mask:
        """Without the nodes that a trial has added since."""
        return self._cluster.nodes.named(*names)[: self._free.shape[1]]
