"""Runs the simulator's delayed actions. Each runs once after its delay, unless it stops being needed first."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import NamedTuple

import structlog

from berth.runtime.client.api import ApiError

_RETRY_SECONDS = 1
_log = structlog.get_logger()


class DelayedAction(NamedTuple):
    """One delayed API write of the simulator, such as starting a pod or detaching a volume."""

    identity: Hashable
    delay: float
    do: Callable[[], Awaitable[object]]


class DelayedActions:
    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._started: dict[Hashable, dict[Hashable, asyncio.Task[None]]] = {}
        self._at_once = asyncio.Semaphore(32)

    def set(self, subject: Hashable, due: list[DelayedAction]) -> None:
        """Sets the actions that an object needs now, and cancels its others.

        A finished action is remembered while it is still needed, since the watch may not show its effect yet.
        """
        before = self._started.pop(subject, {})
        now = {}
        for action in due:
            started = before.pop(action.identity, None)
            now[action.identity] = started or self._tasks.create_task(self._run(action))
        for task in before.values():
            task.cancel()
        if now:
            self._started[subject] = now

    async def _run(self, action: DelayedAction) -> None:
        await asyncio.sleep(action.delay)
        while True:
            try:
                async with self._at_once:
                    await action.do()
            except ApiError as error:
                _log.warning("simulated action failed", action=action.identity, error=str(error))
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                return
