"""What any long-running Berth process does: log as JSON, and stop cleanly on a signal."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import structlog

from berth.errors import BerthError

T = TypeVar("T")
LoopFactory = Callable[[], asyncio.AbstractEventLoop]


def log_as_json(**log_fields: str) -> None:
    processors = structlog.processors
    structlog.configure(
        [
            lambda _logger, _level, entry: log_fields | dict(entry),
            processors.add_log_level,
            processors.TimeStamper("iso"),
            processors.format_exc_info,
            processors.JSONRenderer(),
        ],
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )


def run_until_signalled(
    work: Coroutine[Any, Any, None], new_loop: LoopFactory | None = None, **log_fields: str
) -> None:
    log_as_json(**log_fields)
    run_plainly(_cancel_on_signal(work), new_loop)


def run_plainly(work: Coroutine[Any, Any, T], new_loop: LoopFactory | None = None) -> T:
    """Runs the coroutine, and raises a BerthError bare, without the exception groups that task groups wrap it in."""
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            result = runner.run(work)
    except* BerthError as failures:
        first: BaseException = failures
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from None
    return result


async def _cancel_on_signal(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    for number in (signal.SIGTERM, signal.SIGINT):
        # A second signal must not cut the clean-up short.
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    structlog.get_logger().info("stopped")
