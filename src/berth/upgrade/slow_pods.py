"""Tells which nodes have a pod that is slow to stop, and that would have to move twice if its node started now."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property

from berth.cluster.index.arrays import NodeBits, as_bits
from berth.upgrade.destinations import would_move_twice
from berth.upgrade.drain_times import DrainTimes

_MOST_TRIES = 3  # for the same destinations, after which their updated nodes are taken to be full


class SlowPods:
    """Such a pod makes a second node's drain as long as the first. Make a new one after each change to the cluster."""

    def __init__(self, drains: DrainTimes, left: Collection[str], in_progress: Collection[str]) -> None:
        self._drains, self._cluster, self._left = drains, drains.simulator.cluster, left
        self._in_progress = in_progress
        self._failures = Counter[NodeBits]()
        self._asked_for: set[NodeBits] = set()

    @cached_property
    def _outdated(self) -> NodeBits:
        return as_bits(self._cluster.nodes.named(*self._left, *self._in_progress))

    def would_move_twice(self, node: str) -> bool:
        if (pod := self._drains.of(node).slow_pod) is None or not (destinations := self._drains.destinations(pod)):
            return False
        if not destinations & ~self._outdated or self._failures[destinations] >= _MOST_TRIES:
            return True
        moves_twice = would_move_twice(self._cluster, pod, self._outdated)
        self._failures[destinations] += moves_twice
        return moves_twice

    def to_update_first(self, node: str, names: list[str], started: Collection[str]) -> list[str]:
        """Those of `names` that could take the node's slow pod, quickest first.

        There are none if such a node has started already, or if they have been asked for before.
        """
        drains, nodes = self._drains, self._cluster.nodes
        destinations = drains.destinations(pod) if (pod := drains.of(node).slow_pod) else 0
        is_new = destinations not in self._asked_for
        self._asked_for.add(destinations)
        if not is_new or destinations & as_bits(nodes.named(*started)):
            return []
        return self.quickest_first(name for name in names if destinations >> nodes.infos[name].row & 1)

    def quickest_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: self._drains.of(name).stopping)
