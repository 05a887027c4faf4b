"""Reservations that place no pod for as long as counting shows that every moving pod will fit."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from berth.cluster.state import WhatIf
from berth.disruption.drain_facts import facts_of
from berth.disruption.eviction_runs import eviction_runs
from berth.disruption.policy import Fate, pods_to_drain
from berth.disruption.reservations import Reservations, is_too_large
from berth.disruption.simulate import Destinations, Removal
from berth.disruption.spare_room import Moving, SpareRoom
from berth.disruption.start_first import StartFirst
from berth.disruption.suitable_nodes import SuitableNodes
from berth.kube.objects.pod import Pod


class PostponedReservations:
    """Finds the same pods in the way as `Reservations`, but a removal in which none is may leave out its `moves`.

    When counting leaves a doubt, it first makes the reservations that it has postponed, in their order, and passes each
    to `on_reserved`. Make and use it inside one what-if.
    """

    def __init__(
        self,
        destinations: Destinations,
        leaving: list[str],
        waiting: list[Pod],
        start_first: StartFirst,
        suitable: SuitableNodes,
        on_reserved: Callable[[Removal], None],
    ) -> None:
        self._cluster, self._destinations, self._suitable = destinations.cluster, destinations, suitable
        self._leaving, self._waiting, self._start_first = leaving, waiting, start_first
        self._on_reserved = on_reserved
        self._closed = list(leaving)
        self._made: Reservations | None = None
        self._postponed: list[tuple[str, Fate, frozenset[str]]] = []
        on_nodes = {pod.key: pod for node in leaving for pod in pods_to_drain(self._cluster, node)}
        self._pods = list((on_nodes | {pod.key: pod for pod in waiting if pod.node_name}).values())  # not placed yet
        # For the nodes that the last trial avoided: the room on the others, and `_pods` summed up if they fit there.
        self._counted: tuple[frozenset[str], SpareRoom, Moving | None] | None = None
        pending = {pod.shape: pod for pod in waiting if not pod.node_name}.values()
        open_nodes = destinations.open_nodes() & ~self._cluster.nodes.named(*leaving)
        if self._places_matter(self._pods) or not all(is_too_large(self._cluster, pod, open_nodes) for pod in pending):
            self._catch_up()

    @contextmanager
    def trial(
        self, node: str, fate: Fate, avoid: Iterable[str] = (), stop_early: bool = False
    ) -> Iterator[tuple[WhatIf, Removal]]:
        """As `Reservations.trial`."""
        avoided, pods = frozenset(avoid), pods_to_drain(self._cluster, node)
        if counted := self._count(pods, avoided):
            trial = WhatIf()
            yield trial, Removal()
            if trial.kept:
                self._postponed.append((node, fate, avoided))
                self._pods += pods
                self._counted = avoided, *counted
        else:
            with self._catch_up().trial(node, fate, avoided, stop_early) as (trial, removal):
                yield trial, removal
        if trial.kept:
            self._closed.append(node)

    def outcome(self, node: str, fate: Fate, avoid: Iterable[str] = ()) -> Removal:
        """What a trial that is not kept would show to be in the way."""
        with self.trial(node, fate, avoid) as (_, removal):
            return removal

    def nodes_in_doubt(self, names: Collection[str], runs: list[list[Pod]]) -> set[str]:
        """Those of the nodes whose `outcome`, with no node avoided, may have something in the way.

        `runs` are the `eviction_runs` from before these reservations were made.
        """
        if self._room(frozenset())[1] is None:
            self._catch_up()
        room, moving = self._room(frozenset())
        if moving is None:
            return set(names)
        runs = eviction_runs(self._cluster) if self._made else runs
        doubted = room.nodes_in_doubt(moving, runs).union(self._closed)
        return {name for name in names if name in doubted or self._has_pod_to_start_first(name)}

    def _has_pod_to_start_first(self, node: str) -> bool:
        return self._start_first.in_use and any(map(self._start_first.applies, pods_to_drain(self._cluster, node)))

    def _count(self, pods: list[Pod], avoided: frozenset[str]) -> tuple[SpareRoom, Moving] | None:
        """None unless the pods of one more node are sure to fit, and with them all that may have gone to that node."""
        if self._places_matter(pods):
            return None
        room, moving = self._room(avoided)
        more = moving and room.with_pods(moving, pods, closing=1)
        return (room, more) if more else None

    def _room(self, avoided: frozenset[str]) -> tuple[SpareRoom, Moving | None]:
        if self._counted is None or self._counted[0] != avoided:
            open_nodes = self._destinations.open_nodes() & ~self._cluster.nodes.named(*self._closed, *avoided)
            room = SpareRoom(self._cluster, self._suitable, open_nodes)
            self._counted = avoided, room, room.with_pods(Moving(), self._pods)
        return self._counted[1:]

    def _places_matter(self, pods: list[Pod]) -> bool:
        """Whether an operator, or start-first, would look at where the pods have gone to let another node start."""
        return self._start_first.in_use or any(facts_of(self._cluster, pod).operator for pod in pods)

    def _catch_up(self) -> Reservations:
        if self._made is None:
            self._made = Reservations(self._destinations, self._leaving, self._waiting, self._start_first.applies)
            self._on_reserved(self._made.reserved)
        for node, fate, avoided in self._postponed:
            with self._made.trial(node, fate, avoided) as (trial, removal):
                trial.keep()
                self._on_reserved(removal)
        self._postponed, self._pods, self._counted = [], [], None
        return self._made
