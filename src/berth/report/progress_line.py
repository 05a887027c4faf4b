"""Progress on standard error, for work that turns out to be long."""

import sys
import time

from berth.report.text import printable

_QUIET_SECONDS = 2.0


class ProgressLine:
    """Shows progress. On a terminal it rewrites one line; elsewhere it adds a line every few seconds."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS
        self._showing = False

    def __call__(self, task: str, done: int, total: int | None) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + (0.2 if self._terminal else 5.0)
        text = f"{printable(task)}: {done:,}" + (f" of {total:,}" if total else "")
        self._showing = self._terminal
        sys.stderr.write(f"\r\x1b[K{text}" if self._terminal else f"{text}\n")
        sys.stderr.flush()

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self._showing:
            sys.stderr.write("\r\x1b[K")
