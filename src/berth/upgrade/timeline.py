"""Simulated time, and the cluster as it changes in it."""

import heapq
import math
from collections.abc import Callable
from itertools import count

from berth.cluster.state import Cluster
from berth.kube.objects.meta import KubeObject

Listener = Callable[[KubeObject | None, KubeObject | None, float], None]


class Timeline:
    def __init__(self, cluster: Cluster, listener: Listener) -> None:
        self.cluster = cluster
        self.now = 0.0
        self._listener = listener
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()

    def after(self, seconds: float, happen: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), happen))

    @property
    def next_event(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def advance(self, wake_at: float | None) -> bool:
        """Moves on to the next scheduled time, and runs all that is due then. False if nothing is scheduled."""
        moments = [time for time in (wake_at, self._events[0][0] if self._events else None) if time is not None]
        self.now = min(moments, default=self.now)
        while self._events and self._events[0][0] <= self.now:
            heapq.heappop(self._events)[2]()
        return bool(moments)

    def put(self, found: KubeObject) -> None:
        old = self.cluster.get(type(found), found.key)
        self.cluster.upsert(found)
        self._listener(old, found, self.now)

    def tell(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """Tells the listener of a change that the caller has made to the cluster itself."""
        self._listener(old, new, self.now)

    def remove(self, kind: type[KubeObject], key: str) -> None:
        if old := self.cluster.get(kind, key):
            self.cluster.delete(kind, key)
            self._listener(old, None, self.now)
