"""Tells which nodes have a pod that is slow to stop, and that would have to move twice if its node started now."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

import numpy as np

from berth.cluster.index.arrays import Mask, NodeBits, as_bits, as_mask
from berth.disruption.policy import Fate, must_leave
from berth.disruption.postponed_reservations import PostponedReservations
from berth.upgrade.drain_times import DrainTimes

_MOST_TRIES = 3  # for the same destinations, after which their updated nodes are taken to be full
_MUCH_SLOWER = 2  # times


class SlowPods:
    """Such a pod makes a second node's drain as long as the first. Make one for each pick, outside its what-if."""

    def __init__(
        self,
        drains: DrainTimes,
        left: Collection[str],
        active: Iterable[str],
        reservations: Callable[[], PostponedReservations],
    ) -> None:
        self._drains, self._cluster = drains, drains.simulator.cluster
        self._left, self._reservations = left, reservations
        infos = self._cluster.nodes.infos
        self._on_active = {name: list(infos[name].pods.values()) if name in infos else [] for name in active}
        columns = self._cluster.nodes.columns
        self._free = np.array([columns.free("cpu"), columns.free("memory")], np.float64).clip(min=0)
        self._requested = columns.load[2:4].copy()
        self._failures = Counter[NodeBits]()
        self._asked_for: set[NodeBits] = set()

    @cached_property
    def _outdated(self) -> frozenset[str]:
        return frozenset(self._left)

    @cached_property
    def _stopping(self) -> dict[str, int]:
        return {
            name: max((pod.shape.grace_seconds for pod in pods if must_leave(self._cluster, pod)), default=0)
            for name, pods in self._on_active.items()
        }

    @cached_property
    def _updated(self) -> Mask:
        """The nodes that are updated, in progress, or not to be updated at all."""
        return ~self._cluster.nodes.named(*self._left)[: self._free.shape[1]]

    def would_move_twice(self, node: str, fate: Fate, started: Collection[str]) -> bool:
        """Whether the node's pods do not all fit on updated nodes. The slow one may be the last to be placed."""
        if fate is Fate.SURGED or not (destinations := self._destinations(node)):
            return False
        if self._failures[destinations] >= _MOST_TRIES or self._is_room_taken(node, destinations, started):
            return True
        removal = self._reservations().outcome(node, fate, self._outdated)
        self._failures[destinations] += (moves_twice := bool(removal.unplaced or removal.new_nodes))
        return moves_twice

    def _is_room_taken(self, node: str, destinations: NodeBits, started: Collection[str]) -> bool:
        """Whether the updated destinations lack the CPU or memory for this node and for those that have started.

        The simulation does not show that. It keeps room for the drains under way on any node, whereas the soft taint
        sends their pods to the updated ones.
        """
        nodes, size = self._cluster.nodes, len(self._updated)
        among = as_mask(destinations & ((1 << size) - 1), size)
        if not (leaving := among & nodes.named(*started)[:size]).any():
            return False
        needed = self._requested[:, leaving].sum(axis=1) + self._requested[:, nodes.infos[node].row]
        return bool((needed > self._free[:, among & self._updated & ~leaving].sum(axis=1)).any())

    def to_update_first(self, node: str, names: list[str], started: Collection[str]) -> list[str]:
        """Those of `names` that could take the node's slow pod, quickest first.

        There are none if a node that could take it has started already, or if they have been asked for before.
        """
        destinations, nodes = self._destinations(node), self._cluster.nodes
        is_new = destinations not in self._asked_for
        self._asked_for.add(destinations)
        if not is_new or destinations & as_bits(nodes.named(*started)):
            return []
        able = (name for name in names if destinations >> nodes.infos[name].row & 1)
        return self.quickest_first(name for name in able if not self.had_better_wait(name, started))

    def had_better_wait(self, node: str, started: Collection[str]) -> bool:
        """Whether an idle slot costs less than a second move, because a much quicker node of the pool is under way."""
        pools, stopping = self._drains.pools, self._drains.of(node).stopping
        same_pool = (name for name in started if pools.get(name) is pools[node])
        return any(self._seconds(name) * _MUCH_SLOWER < stopping for name in same_pool)

    def quickest_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._seconds)

    def _destinations(self, node: str) -> NodeBits:
        pod = self._drains.of(node).slow_pod
        return self._drains.destinations(pod) if pod else 0

    def _seconds(self, node: str) -> float:
        stopping = self._stopping[node] if node in self._stopping else self._drains.of(node).stopping
        return self._drains.times.node + stopping
