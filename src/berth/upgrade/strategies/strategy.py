"""What a strategy decides: the order of nodes, and when they may start together."""

from collections.abc import Callable
from dataclasses import dataclass

from berth.upgrade.remaining_work import RemainingWork
from berth.upgrade.vendor import Vendor

Order = Callable[[RemainingWork], list[str]]
"""Sorts the nodes that are left."""


@dataclass(frozen=True)
class Strategy:
    name: str
    order: Order
    vendor: Vendor | None = None
    one_zone_at_a_time: bool = False
    waits_for_updated_room: bool = False
    fills_idle_slots: bool = False  # with nodes whose budgets are about to recover, or will while a slow pod stops
    moves_slow_pods_once: bool = False  # a node waits until an updated node can take its pod that is slow to stop
    tries_other_orders: bool = False  # a plan for a small cluster tries the other strategies too, and keeps the best
