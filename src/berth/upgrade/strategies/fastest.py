"""The `fastest` strategy: first the nodes that the longest work depends on."""

from collections import defaultdict
from collections.abc import Iterable

from berth.upgrade.drain_times import DrainTime, DrainTimes, Limit, RoomAtRisk
from berth.upgrade.strategies.strategy import Strategy


def longest_first(drains: DrainTimes, names: list[str]) -> list[str]:
    """Puts first the nodes that are slow to empty, and those whose budgets and operators need the most time.

    A node that could lose its room comes before those.
    """
    estimates, outdated = {name: drains.of(name) for name in sorted(names)}, set(names)
    needs = _seconds_needed(drains, estimates.values())
    slow_above = max(drains.times.node, max(needs.values(), default=0) / 2)  # such a node could be the last to finish

    def urgency(name: str) -> tuple[bool, float, int, float]:
        estimate = estimates[name]
        weight = estimate.stopping**2
        for limit, count, _ in estimate.limits:
            weight += count * needs[limit] ** 2
        slow = estimate.stopping if estimate.stopping > slow_above else 0
        if estimate.largest_with_volume is None:
            return False, slow, 0, weight
        risk = drains.room_at_risk(name, outdated)
        return risk is RoomAtRisk.NOW, slow, risk, weight

    return sorted(estimates, key=urgency, reverse=True)


def _seconds_needed(drains: DrainTimes, estimates: Iterable[DrainTime]) -> dict[Limit, float]:
    """How long each limit would take to let all of these drains through."""
    work = defaultdict[Limit, float](float)
    for estimate in estimates:
        for limit, _, seconds in estimate.limits:
            work[limit] += seconds
    return {limit: seconds / drains.at_once(limit) for limit, seconds in work.items()}


FASTEST = Strategy("fastest", longest_first, fills_idle_slots=True, moves_slow_pods_once=True, tries_other_orders=True)
