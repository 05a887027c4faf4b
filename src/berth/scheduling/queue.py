"""The scheduling queue, in kube-scheduler's three parts: active, backing off, and unschedulable."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

from berth.cluster.index.grouped import Grouped
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.resource_claims import ResourceClaim
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.scheduling.events import events_of
from berth.scheduling.framework import Profile
from berth.scheduling.queue_sort import QueueKey, queue_key

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 10.0
_SPARE_ENTRIES = 1024


@dataclass(slots=True)
class _Entry:
    order: QueueKey
    failures: int = 0
    not_before: float = 0
    queued: bool = False
    waits_for: tuple[str, ...] = ()  # reason codes, and the refs of its claims


class SchedulingQueue:
    """Orders the pending pods of one schedulerName, and decides when each is tried again."""

    def __init__(self, scheduler_name: str) -> None:
        self._scheduler_name = scheduler_name
        self._profiles: set[Profile] = set()  # of the pods that have been unschedulable
        self._entries: dict[str, _Entry] = {}
        self._active: list[tuple[QueueKey, str]] = []
        self._backing_off: list[tuple[float, str]] = []
        self._unschedulable: Grouped[str, str, None] = Grouped()

    def __len__(self) -> int:
        """The number of pods that are not bound yet, with those whose binding is in flight."""
        return len(self._entries)

    def notice(self, old: KubeObject | None, new: KubeObject | None, assumed: bool = False) -> None:
        """Call with every change to the cluster. `assumed` means that the pod's binding is not confirmed yet."""
        found = new or old
        if isinstance(found, Pod) and not assumed:
            self._track(old if isinstance(old, Pod) else None, new if isinstance(new, Pod) else None, found.key)
        if self._unschedulable and found:
            own_claim = (found.ref,) if isinstance(found, PersistentVolumeClaim | ResourceClaim) else ()
            events = events_of(old, new)
            codes = [code for each in self._profiles for event in events for code in each.codes_resolved_by(event)]
            for cause in (*codes, *own_claim):
                for key in list(self._unschedulable.get(cause, ())):
                    self._requeue(key)

    def pop(self, now: float) -> str | None:
        """Takes the key of the first active pod. It comes back only through `add_unschedulable` or `retry`."""
        while self._backing_off and self._backing_off[0][0] <= now:
            key = heapq.heappop(self._backing_off)[1]
            if entry := self._entries.get(key):
                heapq.heappush(self._active, (entry.order, key))
        while self._active:
            order, key = heapq.heappop(self._active)
            if (entry := self._entries.get(key)) and entry.queued and entry.order == order and entry.not_before <= now:
                entry.queued = False
                return key
        return None

    def next_due(self) -> float | None:
        """When the next backoff ends."""
        return self._backing_off[0][0] if self._backing_off else None

    def add_unschedulable(self, pod: Pod, profile: Profile, codes: Iterable[str], now: float) -> None:
        """Sets the pod aside until an event that the profile's queueing hints name for one of these reason codes."""
        self._profiles.add(profile)
        if entry := self._fail(pod.key, now):
            claims = [f"PersistentVolumeClaim/{key}" for key in pod.claim_keys]
            entry.waits_for = (*set(codes), *claims, *(f"ResourceClaim/{key}" for key in pod.resource_claim_keys))
            for cause in entry.waits_for:
                self._unschedulable.put(cause, pod.key, None)

    def retry(self, key: str, now: float) -> None:
        """Tries the pod again after its backoff. For failures, such as API errors, that no cluster event resolves."""
        if self._fail(key, now):
            self._requeue(key)

    def activate(self, key: str) -> None:
        """Makes the pod active at once, with no backoff, unless it is being scheduled now."""
        if (entry := self._entries.get(key)) and (entry.queued or entry.waits_for):
            entry.not_before = 0
            self._requeue(key)

    def _requeue(self, key: str) -> None:
        entry = self._entries[key]
        self._leave_unschedulable(key, entry)
        entry.queued = True
        heapq.heappush(self._backing_off, (entry.not_before, key))
        # Only `pop` drops the items of pods that have gone, and it may not reach them, as while a watch is down.
        if len(self._backing_off) + len(self._active) > 2 * len(self._entries) + _SPARE_ENTRIES:
            self._backing_off = sorted((each.not_before, name) for name, each in self._entries.items() if each.queued)
            self._active = []

    def _fail(self, key: str, now: float) -> _Entry | None:
        if entry := self._entries.get(key):
            self._leave_unschedulable(key, entry)
            entry.not_before = now + min(_FIRST_BACKOFF * 2 ** min(entry.failures, 10), _LONGEST_BACKOFF)
            entry.failures += 1
            entry.queued = False
        return entry

    def _leave_unschedulable(self, key: str, entry: _Entry) -> None:
        for cause in entry.waits_for:
            self._unschedulable.drop(cause, key)
        entry.waits_for = ()

    def _track(self, old: Pod | None, new: Pod | None, key: str) -> None:
        wanted = new is not None and new.needs_node and new.shape.spec.scheduler_name == self._scheduler_name
        same = old is not None and new is not None and old.metadata.uid == new.metadata.uid
        if key in self._entries and not (wanted and same):
            self._leave_unschedulable(key, self._entries.pop(key))
        if not wanted or new is None:
            return
        if key not in self._entries:
            self._entries[key] = _Entry(queue_key(new))
            self._requeue(key)
        elif old and self._entries[key].waits_for and _scheduling_fields(old) != _scheduling_fields(new):
            self._requeue(key)


def _scheduling_fields(pod: Pod) -> tuple[object, ...]:
    return pod.shape, pod.metadata.labels, pod.pinned_to, pod.own_claims
