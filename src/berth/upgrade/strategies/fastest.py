"""The `fastest` strategy: first the nodes that the longest work depends on."""

from collections import defaultdict

import numpy as np

from berth.upgrade.drain_times import DrainTime, DrainTimes
from berth.upgrade.pools import Pool
from berth.upgrade.strategies.strategy import Strategy

# A node has one pool and one duration, but a limit for nearly every pod. Chosen with `benchmarks.upgrade`.
_OWN_WEIGHT, _POOL_WEIGHT = 4, 5


def longest_first(drains: DrainTimes, names: list[str]) -> list[str]:
    """Puts first the nodes that take long themselves, and those whose pools and limits need the most time.

    Times are squared, so that one long wait outweighs many short ones. A node that could lose its room comes first.
    """
    estimates, outdated = {name: drains.of(name) for name in sorted(names)}, set(names)
    of_limits, by_pool = _weights_of_limits(drains, list(estimates.values())), _seconds_by_pool(drains, estimates)
    urgency = {
        name: (
            drains.room_at_risk(name, outdated),
            _OWN_WEIGHT * estimate.seconds**2 + _POOL_WEIGHT * by_pool[drains.pools[name]] ** 2 + weight,
        )
        for (name, estimate), weight in zip(estimates.items(), of_limits, strict=True)
    }
    return sorted(urgency, key=urgency.__getitem__, reverse=True)


def _weights_of_limits(drains: DrainTimes, estimates: list[DrainTime]) -> list[float]:
    """For each drain, summed over its disruptions: the square of the time that the limit needs for all the drains."""
    numbers, counts, seconds = np.concatenate([np.empty((0, 3)), *(each.limits for each in estimates)]).T
    limits = numbers.astype(np.int64)
    work = np.bincount(limits, seconds).astype(np.float64)
    (used,) = work.nonzero()
    work[used] /= drains.at_once_by_number(used)
    drain_of_row = np.repeat(np.arange(len(estimates)), [len(each.limits) for each in estimates])
    weights: list[float] = np.bincount(drain_of_row, counts * work[limits] ** 2, len(estimates)).tolist()
    return weights


def _seconds_by_pool(drains: DrainTimes, estimates: dict[str, DrainTime]) -> dict[Pool, float]:
    """How long each pool's slots would take."""
    work = defaultdict[Pool, float](float)
    for name, estimate in estimates.items():
        work[drains.pools[name]] += estimate.seconds
    return {pool: seconds / max(pool.max_unavailable + pool.max_surge, 1) for pool, seconds in work.items()}


FASTEST = Strategy("fastest", longest_first, fills_idle_slots=True, moves_slow_pods_once=True, tries_other_orders=True)
