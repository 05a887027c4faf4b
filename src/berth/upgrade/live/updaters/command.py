"""The `exec` updater: the user's own command."""

import asyncio
import hashlib
import platform
import tempfile
from collections.abc import Callable

from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.node_edits import Json, edit_node, node_path
from berth.runtime.node_ownership import annotations_of
from berth.upgrade.live.owner import EXEC_RUNNING
from berth.upgrade.live.retry import persist, poll
from berth.upgrade.live.updaters.detached import Attempt, DetachedCommand, commands_folder
from berth.upgrade.live.updaters.updater import Confirm, UpdateFailedError, Updater


class CommandUpdater(Updater):
    """It never ends the command, which may be patching a kernel, and never starts one beside another."""

    def __init__(
        self, client: ApiClient, command: str, reboots: bool, upgrade: str, say: Callable[[str], None]
    ) -> None:
        self._client, self._command, self._reboots, self._say = client, command, reboots, say
        self._key = ""
        self._host = platform.node()
        self._running_here = f"{upgrade}@{self._host}"
        self._commands: dict[str, DetachedCommand] = {}
        self._elsewhere: dict[str, str] = {}  # by node, the wait for a command that another machine started
        self._deleted: set[str] = set()  # nodes that were gone at the last look for their new boot ID

    async def needing_update(self, nodes: list[Node]) -> list[Node]:
        try:
            commands_folder().mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=commands_folder()).close()
        except OSError as error:
            raise InputError(f"The command's output cannot be kept: {error}. Set XDG_STATE_HOME.") from None
        return nodes

    async def take_over(self, nodes: list[Node], started_at: float) -> None:
        # A name may be used again, so the upgrade is known by when it began.
        self._key = hashlib.sha256(f"{started_at} {self._command}".encode()).hexdigest()
        for node in (node for node in nodes if EXEC_RUNNING in node.metadata.annotations):
            command = DetachedCommand(node.name, node.metadata.uid)
            if not (self._other_host(node.metadata.annotations, command) or command.is_running()):
                await self._annotate(node.name, None)

    async def mark(self, node: str) -> str:
        return str((await self._client.get(node_path(node)))["status"]["nodeInfo"]["bootID"])

    async def update(self, node: str, mark: str, confirm: Confirm) -> str:
        stored = await persist(lambda: self._client.get(node_path(node)))
        try:
            command = self._commands[node] = DetachedCommand(node, stored["metadata"].get("uid", ""))
            await self._await_other_machine(node, command)
            boot_id = await self._see_through(node, command, mark, confirm)
        except OSError as error:
            raise UpdateFailedError(f"the command could not be run: {error}") from None
        if self._reboots:
            await poll(lambda: self._has_rebooted(node, boot_id))
        command.forget()
        return node

    def timed_out(self, node: str) -> str:
        if node in self._elsewhere or not (command := self._commands.get(node)):
            return self._elsewhere.get(node, "the update")
        if command.is_running():
            return f"{command}, which goes on running. `berth upgrade abort --kill-exec` ends it"
        command.forget()  # so that the next run repeats it
        if node in self._deleted:
            return f"node {node}, which was deleted during its update, to register again"
        return "a new boot ID" if self._reboots else "the update"

    async def _see_through(self, node: str, command: DetachedCommand, mark: str, confirm: Confirm) -> str:
        """Runs the command, unless an earlier process has done so. Returns the boot ID from before it."""
        if was_running := command.is_running():
            self._say(f"{node}: waiting for {command}, which an earlier run started")
            await self._wait(node, command)
        result = command.result()
        if result is None and self._reboots and await persist(lambda: self._has_rebooted(node, mark)):
            await self._annotate(node, None)
            return mark
        if not (result and result[0].key == self._key and (was_running or result[1] == 0)):
            await self._run(node, command, confirm)
            result = command.result()
        await self._annotate(node, None)
        if result is None or result[1]:
            ending = f"exited with status {result[1]}" if result else "was killed"
            raise UpdateFailedError(f"the command {ending}; its output is in {command.log}")
        return result[0].boot_id

    async def _run(self, node: str, command: DetachedCommand, confirm: Confirm) -> None:
        command.prepare()
        await self._annotate(node, self._running_here)
        while True:
            attempt = Attempt(self._key, await persist(lambda: self.mark(node)))
            try:
                await persist(confirm)
            except UpdateFailedError:
                await self._annotate(node, None)
                raise
            is_started = command.start(self._command, attempt)
            await self._wait(node, command)
            if is_started:
                return

    async def _wait(self, node: str, command: DetachedCommand) -> None:
        try:
            await command.wait()
        except asyncio.CancelledError:
            if command.is_running():
                self._say(f"{node}: {command} goes on running")
            raise

    async def _await_other_machine(self, node: str, command: DetachedCommand) -> None:
        """Only the user can tell whether a command on another machine has ended."""

        async def has_ended() -> bool:
            host = self._other_host(annotations_of(await self._client.get(node_path(node))), command)
            if host and node not in self._elsewhere:
                fix = f"Once it has ended, run `kubectl annotate node {node} {EXEC_RUNNING}-`"
                self._elsewhere[node] = f"the command that was started on {host}. {fix}"
                self._say(f"{node}: waiting for {self._elsewhere[node]}")
            return not host

        await poll(has_ended)
        self._elsewhere.pop(node, None)

    def _other_host(self, annotations: dict[str, str], command: DetachedCommand) -> str | None:
        """Another user or container of this host has other files, and so counts as another machine."""
        host = annotations.get(EXEC_RUNNING, "").partition("@")[2]
        return None if host == self._host and command.was_started_here() else host

    async def _annotate(self, node: str, value: str | None) -> None:
        def change(stored: Json) -> Json | None:
            patch = {"metadata": {"annotations": {EXEC_RUNNING: value}}}
            return None if annotations_of(stored).get(EXEC_RUNNING) == value else patch

        try:
            await persist(lambda: edit_node(self._client, node, change))
        except ApiError as error:
            if error.status != 404:  # a command that reinstalls a node may delete its Node
                raise

    async def _has_rebooted(self, node: str, boot_id: str) -> bool:
        stored = await self._client.find(node_path(node))
        (self._deleted.discard if stored else self._deleted.add)(node)
        return bool(stored and stored["status"]["nodeInfo"]["bootID"] != boot_id)
