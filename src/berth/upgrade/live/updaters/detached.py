"""Runs a user's command for one node so that it outlives Berth, and a later process can find it and its result."""

import asyncio
import contextlib
import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

_POLL_SECONDS = 0.1
# The outer shell holds the lock as its standard input, so nothing that the command leaves in the background holds it.
_SHELL = 'trap : TERM; echo $$ >&0; /bin/sh -c "$1" </dev/null; echo $? >"$2"'
# On SIGTERM a shell would exit at once, and the lock be freed, while the program that it runs is still winding up.
_END_AFTER_PROGRAM = "trap 'exit 143' TERM; "


def commands_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "berth", "exec")


class Attempt(Struct):
    key: str  # the same for the same command in the same upgrade
    boot_id: str


class DetachedCommand:
    """The files of one node: a lock that holds the process group's ID, the attempt, its exit status, and the log."""

    def __init__(self, node: str, uid: str) -> None:
        self._node, self._folder = node, commands_folder() / f"{node[:200]}_{uid}"
        self._lock, self._attempt, self._status, self.log = (
            self._folder / name for name in ("lock", "attempt", "status", "output.log")
        )
        self._process: subprocess.Popen[bytes] | None = None
        self._shown = self.log.stat().st_size if self.was_started_here() else 0

    def __str__(self) -> str:
        return f"its command (process group {self._lock.read_text().strip()}, output in {self.log})"

    def was_started_here(self) -> bool:
        return os.access(self._lock, os.R_OK) and self.log.exists()

    def is_running(self) -> bool:
        if not self.was_started_here():
            return False
        with self._lock.open() as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)

    def prepare(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.log.touch()
        self._lock.touch()

    def start(self, command: str, attempt: Attempt) -> bool:
        """False if another is running. The node's name is passed in the environment, where no shell interprets it."""
        with self._lock.open("r+") as lock, self.log.open("ab") as log:
            if not _try_lock(lock.fileno(), fcntl.LOCK_EX):
                return False
            lock.truncate()
            self.forget()
            self._attempt.write_bytes(msgspec.json.encode(attempt))
            # Not asyncio's subprocess, which is killed when the event loop closes.
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SHELL, "berth", _END_AFTER_PROGRAM + command, self._status],
                env=os.environ | {"BERTH_NODE": self._node},
                stdin=lock,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return True

    async def wait(self) -> None:
        """Waits until it has ended, and copies its new output to standard error."""
        while self.is_running():
            await asyncio.to_thread(self._show_output)
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.to_thread(self._show_output)
        if self._process:
            self._process.wait()

    def result(self) -> tuple[Attempt, int] | None:
        """The last attempt and its exit status. None if that is forgotten, or its shell was killed."""
        try:
            return msgspec.json.decode(self._attempt.read_bytes(), type=Attempt), int(self._status.read_text())
        except (FileNotFoundError, ValueError):
            return None

    def forget(self) -> None:
        self._status.unlink(missing_ok=True)

    async def terminate(self) -> None:
        while self.is_running():
            if group := self._lock.read_text().strip():
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(int(group), signal.SIGTERM)
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _show_output(self) -> None:
        with contextlib.suppress(OSError), self.log.open("rb") as log:  # a closed pipe loses only the copy
            log.seek(self._shown)
            while chunk := log.read(2**16):
                self._shown += len(chunk)
                sys.stderr.buffer.write(chunk)
                sys.stderr.buffer.flush()


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
