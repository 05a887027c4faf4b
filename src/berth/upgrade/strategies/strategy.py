"""What a strategy decides: the order of nodes, and when they may start together."""

from collections.abc import Callable
from dataclasses import dataclass

from berth.disruption.drain_simulator import DrainSimulator

Order = Callable[[DrainSimulator, list[str]], list[str]]
"""Sorts the nodes that are left."""


@dataclass(frozen=True)
class Vendor:
    """How another product's updater treats a drain that is stuck. None of them simulates it first or rolls it back."""

    degraded_after: float | None = None  # a stuck drain then takes a second slot
    forces_after: float | None = None
    fails_after: float | None = None  # the pool's whole update then stops


@dataclass(frozen=True)
class Strategy:
    name: str
    order: Order
    vendor: Vendor | None = None
    one_zone_at_a_time: bool = False
    waits_for_updated_room: bool = False
    fills_idle_slots: bool = False  # with nodes whose budgets are about to recover
    alternative: "Strategy | None" = None  # a plan for a small cluster tries this too, and keeps the quicker
