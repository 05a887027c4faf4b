"""Chooses the nodes to start now."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from berth.kube.objects.node import ZONE, Node
from berth.kube.objects.pod import Pod
from berth.upgrade.drain_simulator import DrainSimulator
from berth.upgrade.ranking import Ranking, tier
from berth.upgrade.room import Room
from berth.upgrade.settings import Settings
from berth.upgrade.state import RolloutState
from berth.upgrade.strategies.strategy import Strategy

_MISSES_BEFORE_WAITING = 5  # nodes with no room for their pods; more would not fit until a node comes back


class Start(NamedTuple):
    node: str
    surges: bool
    pinned: set[str]


class Picker:
    """Serves for one moment."""

    def __init__(self, simulator: DrainSimulator, state: RolloutState, profile: Strategy, settings: Settings) -> None:
        self._simulator, self._state, self._profile, self._settings = simulator, state, profile, settings
        self._nodes = simulator.cluster.all(Node)
        self._slots = state.free_slots()
        self._closed = set(state.in_progress)
        self._zones = {entry.zone for entry in state.in_progress.values()}
        self._pools = set(state.left.values())
        self._outstanding = [
            pod for entry in state.in_progress.values() if entry.drain for pod in entry.drain.staying()
        ]
        self._promised = Counter(key for pod in self._outstanding if pod.ready for key in simulator.pdbs.of(pod))
        self._room: Room | None = None
        self._misses = 0

    def pick(self, ranking: Ranking, passed_over: set[str]) -> list[Start]:
        if not self._has_slots():
            return []
        simulator, names = self._simulator, self._state.left.keys() - passed_over - self._state.down
        ordered = ranking.of(names)
        if self._profile.vendor:
            return list(self._blindly(ordered))
        simulator.read_before_moving(names)
        recovering = simulator.recovering() if self._profile.fills_idle_slots else None
        with simulator.cluster.what_if():
            starts = list(self._looking_ahead(ordered))
            if recovering:
                self._promised.subtract(recovering)
                starts += self._looking_ahead(ordered)
        return starts

    def _has_slots(self) -> bool:
        return any(map(self._slots.open, self._pools))

    def _blindly(self, names: list[str]) -> Iterator[Start]:
        for name in names:
            if self._slots.open(pool := self._state.left[name]):
                self._slots.take(pool, surges := self._slots.surge[pool] > 0)
                yield Start(name, surges, set())

    def _looking_ahead(self, names: list[str]) -> Iterator[Start]:
        simulator, waiting_tier = self._simulator, None
        for name in names if self._has_slots() else ():
            if name in self._closed or simulator.to_evict(name).blockers or simulator.node_blockers(self._nodes[name]):
                continue
            own_tier = tier(self._nodes[name])
            if self._closed and (self._misses >= _MISSES_BEFORE_WAITING or waiting_tier not in (None, own_tier)):
                return
            if start := self._try(name):
                yield start
                if not self._has_slots():
                    return
            elif waiting_tier is None:
                waiting_tier = own_tier

    def _try(self, name: str) -> Start | None:
        simulator, pool, zone = self._simulator, self._state.left[name], self._nodes[name].metadata.labels.get(ZONE)
        if not (self._slots.open(pool) and simulator.can_begin(name, self._promised)):
            return None
        if self._profile.one_zone_at_a_time and self._zones - {zone}:
            return None
        surges, to_evict = self._slots.surge[pool] > 0, simulator.to_evict(name)
        if (pinned := self._find_room(name, to_evict.pods, surges)) is None:
            self._misses += 1
            return None
        self._slots.take(pool, surges)
        self._closed.add(name)
        self._zones.add(zone)
        self._promised.update(to_evict.by_budget)
        return Start(name, surges, {pod.key for pod in pinned})

    def _find_room(self, name: str, pods: list[Pod], surges: bool) -> list[Pod] | None:
        """The pods that must wait for the node, or None if it should not start. Keeps the room that it finds."""
        simulator = self._simulator
        self._room = self._room or Room(simulator, self._outstanding, self._closed)
        closed = self._closed | {name}
        if self._settings.retire or (self._profile.waits_for_updated_room and self._closed):
            closed |= self._state.left.keys()
        # Room here may be promised to other pods by now. With no node out, that never holds the upgrade up.
        moving, own = simulator.to_move(name) if self._closed else pods, {pod.key for pod in pods}
        with self._room.trial(moving, closed) as (trial, (staying, no_room)):
            pinned = [pod for pod in staying if pod.key in own]
            if (surges or self._settings.replace) and simulator.stranded(name, pinned):
                return None
            if pinned and self._settings.retire:
                return None
            if surges:
                return []  # its successor has as much room, and takes its place in every rule
            needed = Counter(key for pod in pinned if pod.ready for key in simulator.pdbs.of(pod))
            if no_room or any(
                simulator.pdbs.allowed(key) - max(self._promised[key], 0) < count for key, count in needed.items()
            ):
                return None
            trial.keep()
        return pinned
