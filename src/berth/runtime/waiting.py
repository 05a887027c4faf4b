"""How a controller rests between two rounds."""

import asyncio
import contextlib


async def wait_at_most(event: asyncio.Event, seconds: float | None) -> None:
    """Not `asyncio.wait_for`: on Python 3.11 that swallows a cancellation which comes just as the event is set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
