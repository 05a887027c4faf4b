"""Starts a process for each controller, and the listeners in front of them."""

import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from berth.config.run import WEBHOOK_PATHS, RunSettings
from berth.errors import BerthError
from berth.runtime.process import run_until_signalled
from berth.runtime.serving import listening, serving_webhooks
from berth.runtime.supervisor.health_relay import health_of_all
from berth.runtime.supervisor.webhook_relay import relayed


class ControllerStoppedError(BerthError):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"The {name} stopped, with status {status}.")
        self.exit_status = status if status in (2, 3) else 4


def supervise(names: list[str], settings: RunSettings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_until_signalled(_supervise({name: str(Path(folder, name)) for name in names}, settings))


async def _supervise(sockets: dict[str, str], settings: RunSettings) -> None:
    """Runs the controller processes. If one stops, all do, and whatever runs Berth starts it again."""
    children, webhook = {}, settings.webhook
    hooks = {name: f"{socket}-webhook" for name, socket in sockets.items() if name in WEBHOOK_PATHS}
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(listening(health_of_all(sockets), settings.metrics))
        # A single webhook is served directly by its controller, which saves every request a hop.
        if webhook and len(hooks) > 1:
            routes = await stack.enter_async_context(
                relayed({WEBHOOK_PATHS[name]: each for name, each in hooks.items()})
            )
            await stack.enter_async_context(serving_webhooks(routes + health_of_all(sockets, False), webhook))
        try:
            for name, socket in sockets.items():
                behind = (
                    replace(webhook, address=hooks[name]) if webhook and len(hooks) > 1 and name in hooks else webhook
                )
                own = msgspec.json.encode(replace(settings, metrics=socket, webhook=behind))
                command = (sys.executable, "-m", "berth.runtime.supervisor.child", name, own)
                children[name] = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE)
            endings = {asyncio.create_task(child.wait()): name for name, child in children.items()}
            first = (await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED))[0].pop()
            raise ControllerStoppedError(endings[first], first.result())
        finally:
            for child in children.values():
                with contextlib.suppress(ProcessLookupError):
                    child.terminate()
            await asyncio.gather(*(child.wait() for child in children.values()))
