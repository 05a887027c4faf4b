"""Simulated time, and the cluster as it changes in it."""

import heapq
import math
from collections.abc import Callable

from berth.cluster.state import Cluster
from berth.disruption.pod_change import PodChange, as_pod_change
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod

Listener = Callable[[KubeObject | None, KubeObject | None, float], None]
PodListener = Callable[[PodChange, float], None]


class Timeline:
    def __init__(self, cluster: Cluster, listener: Listener, pod_listener: PodListener) -> None:
        """`listener` is told of changes to every kind but pods."""
        self.cluster, self._listener, self._pod_listener = cluster, listener, pod_listener
        self.now = 0.0
        self._times: list[float] = []  # a heap
        self._due: dict[float, list[Callable[[], None]]] = {}

    def after(self, seconds: float, happen: Callable[[], None]) -> None:
        if (due := self._due.get(time := self.now + seconds)) is None:
            due = self._due[time] = []
            heapq.heappush(self._times, time)
        due.append(happen)

    @property
    def next_event(self) -> float:
        return self._times[0] if self._times else math.inf

    def advance(self, wake_at: float | None) -> bool:
        """Moves on to the next scheduled time, and runs all that is due then. False if nothing is scheduled."""
        moments = [time for time in (wake_at, self._times[0] if self._times else None) if time is not None]
        self.now = min(moments, default=self.now)
        while self.next_event <= self.now:
            for happen in self._due.pop(heapq.heappop(self._times)):
                happen()
        return bool(moments)

    def put(self, found: KubeObject) -> None:
        old = self.cluster.get(type(found), found.key)
        self.cluster.upsert(found)
        self.tell(old, found)

    def remove(self, kind: type[KubeObject], key: str) -> None:
        if old := self.cluster.get(kind, key):
            self.cluster.delete(kind, key)
            self.tell(old, None)

    def set_pod(self, key: str, pod: Pod | None) -> None:
        """As `put`, or with None as `remove` for a pod that is there."""
        self._pod_listener(PodChange(self.cluster, key, self.cluster.set_pod(key, pod), pod), self.now)

    def tell(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """Tells of a change that the caller has made to the cluster itself."""
        if change := as_pod_change(self.cluster, old, new):
            self._pod_listener(change, self.now)
        else:
            self._listener(old, new, self.now)
