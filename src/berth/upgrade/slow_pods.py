"""Tells whether starting a node now would make a pod that is slow to stop move twice."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from berth.cluster.index.arrays import NodeBits
from berth.disruption.policy import Fate
from berth.disruption.postponed_reservations import PostponedReservations
from berth.upgrade.drain_times import DrainTimes
from berth.upgrade.updated_room import UpdatedRoom

_MOST_TRIES = 3  # for the same destinations, after which their updated nodes are taken to be full
_MARGIN = 1.2  # some room is in pieces too small for a pod. Chosen with `benchmarks.upgrade`


class SlowPods:
    """Such a pod makes a second node's drain as long as the first. Make one for each pick.

    A StatefulSet's pod is replaced only once it is gone, so what counts for it is the room at that time.
    """

    def __init__(
        self,
        drains: DrainTimes,
        left: Collection[str],
        room: UpdatedRoom,
        reservations: Callable[[], PostponedReservations],
    ) -> None:
        self._drains, self._left, self._room, self._reservations = drains, left, room, reservations
        self._failures = Counter[NodeBits]()
        self._asked_for: set[NodeBits] = set()

    @cached_property
    def _outdated(self) -> frozenset[str]:
        return frozenset(self._left)

    def would_move_twice(self, node: str, fate: Fate, started: Collection[str]) -> bool:
        """Whether the node's pods do not all fit on updated nodes. The slow one may be the last to be placed."""
        room = self._room
        if fate is Fate.SURGED or not (pods := self._drains.slow_pods(node)):
            return False
        others = room.among(destinations := self._drains.destinations(pods[0]), started)
        leaving = [*others, node]
        replaced_in = min(pod.shape.grace_seconds if pod.keeps_its_name else 0 for pod in pods)
        is_any_back = replaced_in and any(room.back_in(name) <= replaced_in for name in others)
        if is_any_back and room.suffices(destinations, leaving, replaced_in):
            return False
        if self._failures[destinations] >= _MOST_TRIES or (others and not room.suffices(destinations, leaving, 0)):
            return True
        removal = self._reservations().outcome(node, fate, self._outdated)
        self._failures[destinations] += (moves_twice := bool(removal.unplaced or removal.new_nodes))
        return moves_twice

    def would_take_room(self, node: str, fate: Fate, started: set[str]) -> bool:
        """Whether the node's pods would fill the updated nodes that a slow pod needs before this node is back."""
        room, first_needed = self._room, dict[NodeBits, float]()
        for gone_in, pod in () if fate is Fate.SURGED else room.slow_pods(started):
            if pod.keeps_its_name and gone_in < room.back_in(node):
                destinations = self._drains.destinations(pod)
                first_needed[destinations] = min(gone_in, first_needed.get(destinations, gone_in))
        return not all(
            room.suffices(destinations, [*room.among(destinations, started), node], gone_in, _MARGIN)
            for destinations, gone_in in first_needed.items()
            if room.among(destinations, [node])
        )

    def to_update_first(self, node: str, names: list[str], started: Collection[str]) -> list[str]:
        """Those of `names` that could take the node's slowest pod, quickest first.

        There are none if a node that could take it has started already, or if they have been asked for before.
        """
        destinations = self._drains.destinations(self._drains.slow_pods(node)[0])
        is_new = destinations not in self._asked_for
        self._asked_for.add(destinations)
        if not is_new or self._room.among(destinations, started):
            return []
        able = self._room.among(destinations, names)
        return self.quickest_first(name for name in able if not self.had_better_wait(name, started))

    def had_better_wait(self, node: str, started: Collection[str]) -> bool:
        """Whether another node of the pool will be back in less time than a second move of the slow pod takes."""
        pools, pods = self._drains.pools, self._drains.slow_pods(node)
        same_pool = (name for name in started if pools.get(name) is pools[node])
        return bool(pods) and any(self._room.back_in(name) < pods[0].shape.grace_seconds for name in same_pool)

    def quickest_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._room.back_in)
