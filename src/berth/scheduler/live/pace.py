"""Lets bindings go ahead of both further decisions and events."""

import asyncio

_MOST_READY = 256  # deciding further ahead would only make an urgent pod wait behind them


class Pace:
    def __init__(self, way_for_events: asyncio.Event) -> None:
        self._way_for_events = way_for_events
        self._ready = 0  # bindings that are on their way, or wait only for a slot
        self._deciding = False
        self.has_room = asyncio.Event()
        self.has_room.set()

    def expect_more(self, deciding: bool) -> None:
        """Keeps events back in the gaps of a burst too, when every binding so far is done."""
        self._deciding = deciding
        self.count_ready(0)

    def count_ready(self, change: int) -> None:
        self._ready += change
        (self._way_for_events.clear if self._ready or self._deciding else self._way_for_events.set)()
        if self._ready >= _MOST_READY:
            self.has_room.clear()
        elif self._ready <= _MOST_READY // 2:
            self.has_room.set()
