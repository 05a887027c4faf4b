"""The `exec` updater: the user's own command."""

import asyncio
import os
import signal
import sys

from berth.runtime.client.api import ApiClient
from berth.runtime.node_edits import node_path
from berth.upgrade.live.retry import persist, poll
from berth.upgrade.live.updaters.updater import UpdateFailedError, Updater


class CommandUpdater(Updater):
    def __init__(self, client: ApiClient, command: str, reboots: bool) -> None:
        self._client = client
        self._command = command
        self._reboots = reboots

    async def mark(self, node: str) -> str:
        return str((await self._client.get(node_path(node)))["status"]["nodeInfo"]["bootID"])

    async def update(self, node: str, mark: str) -> str:
        async def rebooted() -> bool:
            return await self.mark(node) != mark

        if not (self._reboots and await persist(rebooted)):
            await self._run(node)
        if self._reboots:
            await poll(rebooted)
        return node

    async def _run(self, node: str) -> None:
        """Runs the command. The node's name is passed in the environment, so the shell never interprets it."""
        process = await asyncio.create_subprocess_shell(
            self._command,
            env=os.environ | {"BERTH_NODE": node},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
        )
        try:
            if status := await process.wait():
                raise UpdateFailedError(f"the command exited with status {status}")
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGTERM)
