"""The `fastest` strategy: first the nodes that the longest work depends on."""

from collections import defaultdict

from berth.upgrade.drain_times import DrainTime, DrainTimes, Limit, RoomAtRisk
from berth.upgrade.pools import Pool
from berth.upgrade.strategies.strategy import Strategy

# A node has one pool and one duration, but a limit for nearly every pod. Chosen with `benchmarks.upgrade`.
_OWN_WEIGHT, _POOL_WEIGHT = 4, 5


def longest_first(drains: DrainTimes, names: list[str]) -> list[str]:
    """Puts first the nodes that take long themselves, and those whose pools and limits need the most time.

    Times are squared, so that one long wait outweighs many short ones. A node that could lose its room comes first.
    """
    estimates, outdated = {name: drains.of(name) for name in sorted(names)}, set(names)
    by_limit, by_pool = _seconds_by_limit(drains, estimates), _seconds_by_pool(drains, estimates)

    def urgency(name: str) -> tuple[RoomAtRisk, float]:
        estimate = estimates[name]
        weight = _OWN_WEIGHT * estimate.seconds**2 + _POOL_WEIGHT * by_pool[drains.pools[name]] ** 2
        for limit, count, _ in estimate.limits:
            weight += count * by_limit[limit] ** 2
        return drains.room_at_risk(name, outdated), weight

    return sorted(estimates, key=urgency, reverse=True)


def _seconds_by_limit(drains: DrainTimes, estimates: dict[str, DrainTime]) -> dict[Limit, float]:
    """How long each limit would take to let all of these drains through."""
    work = defaultdict[Limit, float](float)
    for estimate in estimates.values():
        for limit, _, seconds in estimate.limits:
            work[limit] += seconds
    return {limit: seconds / drains.at_once(limit) for limit, seconds in work.items()}


def _seconds_by_pool(drains: DrainTimes, estimates: dict[str, DrainTime]) -> dict[Pool, float]:
    """How long each pool's slots would take."""
    work = defaultdict[Pool, float](float)
    for name, estimate in estimates.items():
        work[drains.pools[name]] += estimate.seconds
    return {pool: seconds / max(pool.max_unavailable + pool.max_surge, 1) for pool, seconds in work.items()}


FASTEST = Strategy("fastest", longest_first, fills_idle_slots=True, moves_slow_pods_once=True, tries_other_orders=True)
