"""Starts background processes that outlive the command, and records their PIDs so that exactly those can be stopped."""

import contextlib
import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

_REAPING_SECONDS = 2  # in a container there may be no init to reap an orphan


class Processes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def start(self, name: str, command: Sequence[str | Path]) -> None:
        with self._log(name).open("ab") as log:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self._folder, start_new_session=True
            )
        # The start time tells this process from a later one that is given the same id.
        self._record(name).write_text(json.dumps([child.pid, _started(psutil.Process(child.pid))]))
        child.returncode = 0  # it is no longer this object's to wait for

    def running(self, name: str) -> psutil.Process | None:
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            pid, started = json.loads(self._record(name).read_text())
            process = psutil.Process(pid)
            if abs(_started(process) - started) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def stop(self, name: str) -> None:
        """Kills the process. A sandbox has no data that needs a graceful shutdown."""
        if process := self.running(name):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
                while self.running(name):
                    time.sleep(0.02)
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(_REAPING_SECONDS)
        self._record(name).unlink(missing_ok=True)

    def names(self) -> list[str]:
        return sorted(record.stem for record in self._folder.glob("*.pid"))

    def log_tail(self, name: str) -> str:
        return " | ".join(self._log(name).read_text(errors="replace").splitlines()[-3:])

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def _record(self, name: str) -> Path:
        return self._folder / f"{name}.pid"


def _started(process: psutil.Process) -> float:
    """The process's start time since boot, which setting the clock does not change."""
    return process.create_time() - psutil.boot_time()
