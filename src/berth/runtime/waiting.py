"""Waits for an asyncio event, with a timeout."""

import asyncio
import contextlib


async def wait_at_most(event: asyncio.Event, seconds: float | None) -> None:
    """Waits until the event is set or the time is up.

    On Python 3.11, `asyncio.wait_for` swallows a cancellation that comes just as the event is set.
    """
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
