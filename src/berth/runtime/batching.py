"""Lets an event loop handle its input in batches during a burst.

Waking for one watch event or response costs more CPU than handling it, in this process and in the one that sent it.
"""

import asyncio
import selectors
import time
from collections.abc import Callable

# With 32 requests in flight this allows 1,600 a second, which is more than one core can decide and send.
_SECONDS_BETWEEN_WAKE_UPS = 0.02


class BatchingSelector(selectors.DefaultSelector):
    """While `is_in_burst()`, a loop that has nothing left to do lets input gather before it wakes again.

    Timers are not delayed. Sockets, signals and other threads' callbacks are, by 20 ms at most.
    """

    def __init__(self) -> None:
        super().__init__()
        self.is_in_burst: Callable[[], bool] = lambda: False
        self._woke_at = 0.0

    def new_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.SelectorEventLoop(self)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0 or not self.is_in_burst():
            return super().select(timeout)
        pause = max(self._woke_at + _SECONDS_BETWEEN_WAKE_UPS - time.monotonic(), 0)
        time.sleep(pause if timeout is None else min(pause, timeout))
        ready = super().select(None if timeout is None else timeout - pause)
        self._woke_at = time.monotonic()
        return ready
