"""The guard: the gate, the taints that steer the scheduler away from refused nodes, and rescue."""

import asyncio
import contextlib
import time

import structlog
from aiohttp import web
from prometheus_client import Gauge

from berth.config.run import WEBHOOK_PATHS
from berth.guard.live.gate import Gate
from berth.guard.live.rescue import Rescuer
from berth.guard.live.tainter import set_levels
from berth.guard.taints import Level, Steering, level_of
from berth.kube.objects.kinds import STORAGE_KINDS
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace
from berth.kube.objects.workloads import WORKLOAD_KINDS, Deployment
from berth.runtime.controller import Controller, ControllerContext
from berth.runtime.waiting import wait_at_most

_SHORTEST_PAUSE = 0.1
_HAND_OVER_SECONDS = 3
_TAINTED = Gauge("berth_guard_tainted_nodes", "Nodes that the guard steers pods away from.", ["level"])
_log = structlog.get_logger()


class Guard(Controller):
    kinds = (Namespace, Node, *STORAGE_KINDS, *(kind for kind in WORKLOAD_KINDS if kind is not Deployment), Pod)

    def __init__(self, context: ControllerContext) -> None:
        super().__init__(context)
        self._cluster = context.cache.cluster
        self._gate = Gate(context)
        self._rescuer = Rescuer(context)
        self._changed = asyncio.Event()
        self._tainted: set[str] = set()
        self._being_tainted: set[str] = set()  # the watch may not show these yet
        context.cache.assumptions.listeners += [self._rescuer.notice, self._notice]
        if context.settings.webhook is None:
            _log.warning("no webhook is served without --listen, so the guard only looks for stuck pods")

    def webhooks(self) -> list[web.RouteDef]:
        return [web.post(WEBHOOK_PATHS["guard"], self._gate.handle)]

    async def lead(self) -> None:
        settings = self.context.settings.guard
        steering = Steering(self._cluster, settings.escalate_after, settings.most_escalated)

        def on_refusal(pod: Pod, node: str) -> None:
            steering.refused(pod, node, time.monotonic())
            self._changed.set()

        self._gate.on_refusal = on_refusal
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._gate.release_failed_bindings())
                tasks.create_task(self._rescuer.run())
                await self._steer(steering)
        finally:
            self._gate.on_refusal = None
            if self.context.holds_lease():
                await self._hand_over()

    def _notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, Node):
            self._tainted.discard(old.name)
        if isinstance(new, Node) and level_of(new):
            self._tainted.add(new.name)
        if self._tainted:
            self._changed.set()

    async def _steer(self, steering: Steering) -> None:
        reported: set[tuple[str | None, str]] = set()
        while True:
            await self.context.cache.current.wait()
            self._changed.clear()
            started = time.monotonic()
            wanted = steering.decide(self._tainted, started)
            pause = max(_SHORTEST_PAUSE, 5 * (time.monotonic() - started))  # bindings come first
            # In audit mode this only clears what an enforcing guard left.
            levels = [
                (node, level if self.context.settings.guard.enforce else Level.NONE) for node, level in wanted.levels
            ]
            for level in (Level.DISCOURAGED, Level.BARRED):
                _TAINTED.labels(level.name.lower()).set(sum(found == level for _, found in levels))
            for node, message in wanted.held_back:
                if (node.name, message) not in reported:
                    self.context.events.record(node, "NotEscalated", message, warning=True)
            reported = {(node.name, message) for node, message in wanted.held_back}
            self._being_tainted = {node.name for node, level in levels if level}
            changes = {node.name: level for node, level in levels if level != level_of(node)}
            if not (self.context.holds_lease() and await set_levels(self.context.client, changes)):
                self._changed.set()
                pause += 0.5
            await asyncio.sleep(pause)
            await wait_at_most(self._changed, wanted.wake_at and wanted.wake_at - time.monotonic())

    async def _hand_over(self) -> None:
        """Leaves no taint for a guard that may never come, and no binding that the next leader's list would miss."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_HAND_OVER_SECONDS):
                await set_levels(self.context.client, dict.fromkeys(self._tainted | self._being_tainted, Level.NONE))
                while len(self.context.cache.assumptions):
                    await asyncio.sleep(0.05)
