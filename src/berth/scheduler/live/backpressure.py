"""Pauses scheduling decisions and the recording of Events while bindings and preemptions wait to be sent."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from berth.runtime.waiting import wait_at_most

_MOST_READY = 256  # deciding further ahead would only make an urgent pod wait behind them
_MOST_PREEMPTING = 48  # victims that are chosen further ahead may no longer be needed, and nominees slow each decision
_LONGEST_PAUSE = 1.0  # for preemptions
_SECONDS_WITHOUT_PAUSES = 10.0  # after that, so that slow deletions do not hold up other pods
_SECONDS_BETWEEN_VOLUMES = 0.25  # pods whose volumes become ready closer together than this are one burst


class Backpressure:
    def __init__(self, may_send_events: asyncio.Event) -> None:
        self._may_send_events = may_send_events
        self._ready = 0  # bindings that are in flight, or wait only for their turn to be sent
        self._preempting = 0  # pods whose nomination or victims are not all written yet
        self._awaiting_volumes = 0
        self._next_volume_due: asyncio.TimerHandle | None = None  # set while volumes keep becoming ready
        self._deciding = False
        self._no_pause_before = 0.0
        self._few_ready, self._few_preempting = asyncio.Event(), asyncio.Event()
        self._few_ready.set()
        self._few_preempting.set()

    async def until_may_decide(self) -> None:
        if not self._few_preempting.is_set() and time.monotonic() >= self._no_pause_before:
            await wait_at_most(self._few_preempting, _LONGEST_PAUSE)
            if not self._few_preempting.is_set():
                self._no_pause_before = time.monotonic() + _SECONDS_WITHOUT_PAUSES
        await self._few_ready.wait()

    def expect_more(self, deciding: bool) -> None:
        """Says whether more decisions are coming, so that Events also wait between the bindings of one burst."""
        self._deciding = deciding
        self._hold_events()

    def count_ready(self, change: int) -> None:
        self._ready += change
        _clear_until_half(self._few_ready, self._ready, _MOST_READY)
        self._hold_events()

    def count_preempting(self, change: int) -> None:
        self._preempting += change
        _clear_until_half(self._few_preempting, self._preempting, _MOST_PREEMPTING)
        self._hold_events()

    @contextmanager
    def awaiting_volumes(self) -> Iterator[None]:
        """Wraps a pod's wait for its volumes. Events wait for such pods only while others' volumes keep coming."""
        self._awaiting_volumes += 1
        try:
            yield
        finally:
            self._awaiting_volumes -= 1
            self._expect_volume(self._awaiting_volumes > 0)

    def _expect_volume(self, soon: bool) -> None:
        """Holds Events a short while for the next pod's volumes, or stops holding them."""
        if self._next_volume_due:
            self._next_volume_due.cancel()
        later = asyncio.get_running_loop().call_later
        self._next_volume_due = later(_SECONDS_BETWEEN_VOLUMES, self._expect_volume, False) if soon else None
        self._hold_events()

    def _hold_events(self) -> None:
        is_busy = self._ready or self._preempting or self._deciding or self._next_volume_due
        (self._may_send_events.clear if is_busy else self._may_send_events.set)()


def _clear_until_half(few: asyncio.Event, count: int, most: int) -> None:
    if count >= most:
        few.clear()
    elif count <= most // 2:
        few.set()
