"""Chooses the nodes to start now."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from berth.kube.node import ZONE, Node
from berth.kube.pod import Pod
from berth.upgrade.look_ahead import LookAhead
from berth.upgrade.pools import is_down
from berth.upgrade.profiles.profile import Profile
from berth.upgrade.settings import Settings
from berth.upgrade.standing import Standing

ORDER = "berth.dev/upgrade-order"
_TIERS = {"early": -1, "late": 1}
_MISSES_BEFORE_WAITING = 5  # nodes with no room for their pods; more would not fit until a node comes back


class Start(NamedTuple):
    node: str
    surges: bool
    returning: set[str]


def tier(node: Node) -> int:
    """Raises ValueError."""
    written = node.metadata.annotations.get(ORDER, node.metadata.labels.get(ORDER))
    if written is not None and written not in _TIERS:
        raise ValueError(f"{ORDER} must be early or late")
    return _TIERS.get(written or "", 0)


class Picker:
    """Serves for one moment."""

    def __init__(self, ahead: LookAhead, standing: Standing, profile: Profile, settings: Settings) -> None:
        self._ahead, self._standing, self._profile, self._settings = ahead, standing, profile, settings
        self._nodes = ahead.cluster.all(Node)
        self._slots = standing.free_slots()
        self._closed = set(standing.flights)
        self._zones = {flight.zone for flight in standing.flights.values()}
        self._outstanding = [
            pod for flight in standing.flights.values() if flight.drain for pod in flight.drain.staying()
        ]
        self._promised = Counter(key for pod in self._outstanding if pod.ready for key in ahead.book.of(pod))
        self._room_is_held = False
        self._misses = 0

    def pick(self, passed_over: set[str]) -> list[Start]:
        left = self._standing.left
        if not any(map(self._slots.open, set(left.values()))):
            return []
        names = [name for name in left if name not in passed_over and not is_down(self._nodes[name])]
        ordered = self._profile.order(self._ahead, names)
        if self._profile.vendor:
            return list(self._blindly(ordered))
        # Loads and budgets are read before the what-if moves any pod.
        ahead = self._ahead
        hopeful = [
            name for name in ordered if not (ahead.load(name).blockers or ahead.node_blockers(self._nodes[name]))
        ]
        hopeful.sort(key=lambda name: tier(self._nodes[name]))
        recovering = ahead.recovering() if self._profile.fills_idle_slots else None
        for key in {key for name in hopeful for key in ahead.load(name).by_budget}:
            ahead.book.terms(key)
        with ahead.cluster.what_if():
            starts = list(self._looking_ahead(hopeful))
            if recovering:
                self._promised.subtract(recovering)
                starts += self._looking_ahead([name for name in hopeful if name not in self._closed])
        return starts

    def _blindly(self, names: list[str]) -> Iterator[Start]:
        for name in names:
            if self._slots.open(pool := self._standing.left[name]):
                self._slots.take(pool, surges := self._slots.surge[pool] > 0)
                yield Start(name, surges, set())

    def _looking_ahead(self, names: list[str]) -> Iterator[Start]:
        waiting_tier = None
        for name in names:
            own_tier = tier(self._nodes[name])
            if self._closed and (self._misses >= _MISSES_BEFORE_WAITING or waiting_tier not in (None, own_tier)):
                return
            if start := self._try(name):
                yield start
            elif waiting_tier is None:
                waiting_tier = own_tier

    def _try(self, name: str) -> Start | None:
        ahead, pool, zone = self._ahead, self._standing.left[name], self._nodes[name].metadata.labels.get(ZONE)
        if not (self._slots.open(pool) and ahead.can_begin(name, self._promised)):
            return None
        if self._profile.one_zone_at_a_time and self._zones - {zone}:
            return None
        surges, load = self._slots.surge[pool] > 0, ahead.load(name)
        if (returning := self._find_room(name, load.pods, surges)) is None:
            self._misses += 1
            return None
        self._slots.take(pool, surges)
        self._closed.add(name)
        self._zones.add(zone)
        self._promised.update(load.by_budget)
        return Start(name, surges, {pod.key for pod in returning})

    def _find_room(self, name: str, pods: list[Pod], surges: bool) -> list[Pod] | None:
        """The pods that must wait for the node, or None if it should not start. Keeps the room that it finds."""
        ahead, cluster = self._ahead, self._ahead.cluster
        if not self._room_is_held:
            ahead.relocate([*self._outstanding, *cluster.pending.values()], self._closed)
            self._room_is_held = True
        closed = self._closed | {name}
        if self._settings.retire or (self._profile.waits_for_updated_room and self._closed):
            closed |= self._standing.left.keys()
        with cluster.what_if() as trial:
            returning, no_room = ahead.relocate(pods, closed)
            if (surges or self._settings.replace) and ahead.stranded(returning):
                return None
            if returning and self._settings.retire:
                return None
            if surges:
                return []  # its successor has as much room, and takes its place in every rule
            needed = Counter(key for pod in returning if pod.ready for key in ahead.book.of(pod))
            if no_room or any(
                ahead.book.allowed(key) - max(self._promised[key], 0) < count for key, count in needed.items()
            ):
                return None
            trial.keep()
        return returning
