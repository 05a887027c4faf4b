"""Retries calls while the API server is unavailable, as it may be when its own node is being updated."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from berth.runtime.client.api import ApiError, backoff

T = TypeVar("T")
_POLL_SECONDS = 0.5


async def persist(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats a call that is safe to repeat until it has no transient error. Losing the Lease cancels it."""
    failures = 0
    while True:
        try:
            return await call()
        except ApiError as error:
            if not error.transient:
                raise
            await asyncio.sleep(backoff(failures := failures + 1, error))


async def poll(check: Callable[[], Awaitable[T | None]]) -> T:
    while not (result := await persist(check)):
        await asyncio.sleep(_POLL_SECONDS)
    return result
