"""Pauses scheduling decisions and the recording of Events while bindings wait to be sent."""

import asyncio

_MOST_READY = 256  # deciding further ahead would only make an urgent pod wait behind them


class Backpressure:
    def __init__(self, may_send_events: asyncio.Event) -> None:
        self._may_send_events = may_send_events
        self._ready = 0  # bindings that are in flight, or wait only for their turn to be sent
        self._deciding = False
        self.may_decide = asyncio.Event()
        self.may_decide.set()

    def expect_more(self, deciding: bool) -> None:
        """Says whether more decisions are coming, so that Events also wait between the bindings of one burst."""
        self._deciding = deciding
        self.count_ready(0)

    def count_ready(self, change: int) -> None:
        self._ready += change
        (self._may_send_events.clear if self._ready or self._deciding else self._may_send_events.set)()
        if self._ready >= _MOST_READY:
            self.may_decide.clear()
        elif self._ready <= _MOST_READY // 2:
            self.may_decide.set()
