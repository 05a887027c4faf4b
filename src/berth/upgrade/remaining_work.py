"""Sums up how long each pool and each limit needs for the nodes that have yet to start."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from berth.cluster.index.arrays import Floats, Ints
from berth.upgrade.drain_times import DrainTime, DrainTimes, Limit
from berth.upgrade.pools import Pool

_NEARLY = 0.9


class LimitUses(NamedTuple):
    """An entry for each node and each of its limits."""

    node: Ints  # its position in `names`
    limit: Ints  # its number
    disruptions: Floats  # that this node needs
    seconds: Floats  # that the limit needs for all the nodes


@dataclass(frozen=True)
class RemainingWork:
    """Each part is worked out when it is first asked for. Arrays by node are in the order of `names`."""

    drains: DrainTimes
    names: list[str]

    @cached_property
    def _estimates(self) -> list[DrainTime]:
        return list(map(self.drains.of, self.names))

    @cached_property
    def own_seconds(self) -> Floats:
        return np.array([each.seconds for each in self._estimates], np.float64)

    @cached_property
    def pool_seconds(self) -> Floats:
        """By node, how long the slots of its pool would take."""
        pools, work = [self.drains.pools[name] for name in self.names], defaultdict[Pool, float](float)
        for pool, estimate in zip(pools, self._estimates, strict=True):
            work[pool] += estimate.seconds
        by_pool = {pool: seconds / max(pool.max_unavailable + pool.max_surge, 1) for pool, seconds in work.items()}
        return np.array([by_pool[pool] for pool in pools], np.float64)

    @cached_property
    def uses(self) -> LimitUses:
        rows = [each.limits for each in self._estimates]
        numbers, disruptions, seconds = np.concatenate([np.empty((0, 3)), *rows]).T
        limits = numbers.astype(np.int64)
        work = np.bincount(limits, seconds).astype(np.float64)
        (used,) = work.nonzero()
        work[used] /= [self.drains.at_once(self.drains.limits[number]) for number in used.tolist()]
        return LimitUses(np.repeat(np.arange(len(rows)), list(map(len, rows))), limits, disruptions, work[limits])

    @cached_property
    def bottlenecks(self) -> set[Limit]:
        """The limits that need nearly as long as the slots of each of their nodes' pools, or longer."""
        uses = self.uses
        has_slack = np.bincount(uses.limit, uses.seconds < _NEARLY * self.pool_seconds[uses.node]) > 0
        return {self.drains.limits[number] for number in set(uses.limit[~has_slack[uses.limit]].tolist())}
