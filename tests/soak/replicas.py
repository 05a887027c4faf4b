"""A replica of Berth's controllers, started again whenever it ends, as a kubelet would."""

import asyncio
import contextlib
import itertools

import aiohttp
import psutil

from berth.sandbox.control_plane import free_ports
from tests.soak.checker import Violation
from tests.soak.program import Program
from tests.soak.server import NO_ANSWER

CONTROLLERS = ("scheduler", "guard", "autoscaler", "limits", "placement")
_FLAGS = [
    *("--cluster-name=main", "--fleet-namespace=berth-system", "--resync=5s"),
    *("--escalate-after=2s", "--scan-interval=2s", "--batch-window=1s", "--scale-down-after=3s", "--back-off=3s"),
]
_CANNOT_START = (2, 3)  # its port was taken meanwhile, or the API server is away


class Replica:
    def __init__(self, name, controllers, berth, folder, kubeconfig, violations):
        self.name, self.controllers, self._berth = name, controllers, berth
        self._folder, self._kubeconfig, self._violations = folder, kubeconfig, violations
        self._was_ready = False

    @property
    def has_started(self):
        return self._was_ready and self._program.is_running

    @property
    def serves_webhooks(self):
        return "guard" in self.controllers

    async def keep_running(self):
        for life in itertools.count():
            self.webhook_port, self._metrics_port = free_ports(2)
            command = [*self._berth, "run", *_FLAGS, f"--kubeconfig={self._kubeconfig}"]
            command += [f"--metrics-listen=:{self._metrics_port}", f"--controllers={','.join(self.controllers)}"]
            if self.serves_webhooks:
                command += [f"--listen=:{self.webhook_port}", f"--tls-cert={self._folder / 'webhook.crt'}"]
                command += [f"--tls-key={self._folder / 'webhook.key'}"]
            program = self._program = Program(command, self._folder / f"replica-{self.name}-{life}.log")
            self._was_ready = False
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._await_readiness())
                status = await program.status()
            if not program.was_killed and (self._was_ready or status not in _CANNOT_START):
                self._violations.append(Violation("crash", f"{program.log.name} ends with status {status}"))

    def kill(self):
        self._program.kill()

    async def leads(self, controller):
        return f'berth_leader{{controller="{controller}"}} 1.0' in await self._fetch("/metrics")

    def processes(self):
        """Returns the replica's processes, by controller."""
        found = {}
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.has_started:
                parent = psutil.Process(self._program.pid)
                found["supervisor" if self.controllers[1:] else self.controllers[0]] = parent
                for child in parent.children():
                    found |= {word: child for word in child.cmdline() if word in CONTROLLERS}
        return found

    async def _await_readiness(self):
        while self._program.is_running and not self._was_ready:
            await asyncio.sleep(0.5)
            self._was_ready = bool(await self._fetch("/readyz"))

    async def _fetch(self, path):
        with contextlib.suppress(*NO_ANSWER):
            async with aiohttp.request("GET", f"http://127.0.0.1:{self._metrics_port}{path}") as response:
                return await response.text() if response.ok else ""
        return ""
