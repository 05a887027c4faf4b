"""Progress on standard error, for work that turns out to be long."""

import sys
import threading
import time
from contextlib import suppress

from berth.report.text import printable

_QUIET_SECONDS = 2.0
_TICK_SECONDS = 0.5


class ProgressLine:
    """Shows progress. On a terminal it rewrites one line; elsewhere it adds a line every few seconds.

    While a step reports nothing, such as a solve, a thread shows the last report with the time since then. It shows
    nothing before the first report, when a credential plugin may be asking the user something.
    """

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS
        self._showing = False
        self._last: tuple[str, int, int | None, float] | None = None
        self._ended = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __call__(self, task: str, done: int = 0, total: int | None = None) -> None:
        self._last = task, done, total, (now := time.monotonic())
        if now >= self._due:
            self._show(now, *self._last)

    def _tick(self) -> None:
        with suppress(OSError):  # nobody reads standard error any more
            while not self._ended.wait(_TICK_SECONDS):
                if self._last and (now := time.monotonic()) >= self._due:
                    self._show(now, *self._last)

    def _show(self, now: float, task: str, done: int, total: int | None, reported: float) -> None:
        self._due = now + (0.2 if self._terminal else 5.0)
        text = printable(task) + (f": {done:,}" if done or total else "") + (f" of {total:,}" if total else "")
        text += f" ({now - reported:.0f} s)" if now - reported >= 1 else ""
        self._showing = self._terminal
        sys.stderr.write(f"\r\x1b[K{text}" if self._terminal else f"{text}\n")
        sys.stderr.flush()

    def __enter__(self) -> "ProgressLine":
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._ticker.join()
        if self._showing:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
