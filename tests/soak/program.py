"""A Berth command, in a session of its own as it would be in a container."""

import asyncio
import contextlib
import os
import signal
import subprocess


class Program:
    """A running command.

    Linux shares the CPU out by session, so in the soak's own a dozen of these would starve the proxy.
    """

    def __init__(self, command, log):
        with log.open("w") as file:
            self._process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
        self.log, self.pid, self.was_killed = log, self._process.pid, False

    @property
    def is_running(self):
        return self._process.poll() is None

    def kill(self):
        """Kills the process and all its children at once."""
        if self.is_running:
            self.was_killed = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)

    async def status(self):
        """Waits for its end, and kills it if the wait is cancelled."""
        try:
            while self.is_running:
                await asyncio.sleep(0.2)
        finally:
            self.kill()
        return self._process.returncode
