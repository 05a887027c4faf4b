"""The `fastest` strategy: first the nodes that the longest work depends on."""

import numpy as np

from berth.upgrade.remaining_work import RemainingWork
from berth.upgrade.strategies.strategy import Strategy

_POOL_WEIGHT = 2  # a node has one pool, but a limit for nearly every pod. Chosen with `benchmarks.upgrade`


def longest_first(work: RemainingWork) -> list[str]:
    """Puts first the nodes that take long themselves, and those whose pools and limits need the most time.

    Times are squared, so that one long wait outweighs many short ones. A node that could lose its room comes first.
    """
    names, uses, outdated = work.names, work.uses, set(work.names)
    of_limits = np.bincount(uses.node, uses.disruptions * uses.seconds**2, len(names))
    weights = work.own_seconds**2 + _POOL_WEIGHT * work.pool_seconds**2 + of_limits
    risks = np.array([work.drains.room_at_risk(name, outdated) for name in names], np.int64)
    return [names[position] for position in np.lexsort((-weights, -risks)).tolist()]


FASTEST = Strategy("fastest", longest_first, fills_idle_slots=True, moves_slow_pods_once=True, tries_other_orders=True)
