"""Keeps an upgrade of the fixed pools going, and reboots the nodes that it asks for."""

import asyncio
import itertools
import re
import shlex
import uuid

from tests.live.upgrading import QUICK
from tests.soak.checker import UPDATED_BOOT, Violation
from tests.soak.program import Program
from tests.soak.scene import SCHEDULERS
from tests.soak.server import path_of

_COMPLETE, _WORTH_REPEATING = 0, (1, 3, -9)  # nodes are left, the API server or the Lease was lost, or it was killed
_GONE = re.compile(r"node (\S+), which no longer exists")


class Upgrades:
    def __init__(self, folder, server, kubeconfig, form, violations):
        self._folder, self._server, self._kubeconfig, self._violations = folder, server, kubeconfig, violations
        self._form, self._reboots = form, folder / "reboots"
        self._reboots.mkdir()
        self._program = None
        self.completed = 0

    async def run_while(self, is_wanted):
        """Starts one upgrade after another while they are wanted, and finishes the last."""
        for number in itertools.takewhile(lambda _: is_wanted(), itertools.count()):
            self.completed += await self._see_through(f"soak-{number}")

    async def _see_through(self, name):
        """False if a node vanished during its update. Berth then advises a new name, which the next upgrade has."""
        attempts = itertools.count()
        while True:
            if (status := await self._run(name, log := f"{name}-{next(attempts)}.log")) == _COMPLETE:
                return True
            if status not in _WORTH_REPEATING:
                self._violations.append(Violation("crash", f"{log} ends with status {status}"))
            gone = _GONE.search((self._folder / log).read_text())
            if gone and await self._server.call("GET", path_of("Node", gone[1])) is None:
                return False
            await asyncio.sleep(1)

    async def _run(self, name, log):
        command = [*self._form.berth, "upgrade", "run", "--name", name, *QUICK, "--kubeconfig", self._kubeconfig]
        command += ["-l", self._form.upgraded]
        command += [*(f"--pool={lane}" for lane in SCHEDULERS), "--max-unavailable=2", "--drain-patience=15s"]
        command += ["--updater=exec", f'--exec=touch {shlex.quote(str(self._reboots))}/"$BERTH_NODE"']
        self._program = Program([*command, "--update-timeout=30s"], self._folder / log)
        return await self._program.status()

    def kill(self):
        """Kills the upgrade, and returns whether one was running."""
        if is_running := bool(self._program) and self._program.is_running:
            self._program.kill()
        return is_running

    async def reboot_nodes(self):
        while True:
            await asyncio.sleep(0.2)
            for request in self._reboots.iterdir():
                request.unlink()
                booted = {"status": {"nodeInfo": {"bootID": f"{UPDATED_BOOT}{uuid.uuid4()}"}}}
                await self._server.call("PATCH", f"{path_of('Node', request.name)}/status", booted)
