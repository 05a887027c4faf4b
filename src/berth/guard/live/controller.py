"""The guard's controller: serves the binding webhook, taints the nodes that it refuses, and rescues stuck pods."""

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
from berth.guard.taints import Level, TaintPlanner, level_of
from berth.kube.objects.kind_spec import Reader
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.runtime.controller import Controller, ControllerContext
from berth.runtime.waiting import wait_at_most

_SHORTEST_PAUSE = 0.1
_STEP_DOWN_SECONDS = 3
_TAINTED = Gauge("berth_guard_tainted_nodes", "Nodes that have the guard's taints, by level.", ["level"])
_log = structlog.get_logger()


class Guard(Controller):
    kinds = REGISTRY.watched_by(Reader.GUARD)

    def __init__(self, context: ControllerContext) -> None:
        super().__init__(context)
        self._cluster = context.cache.cluster
        self._gate = Gate(context)
        self._rescuer = Rescuer(context)
        self._changed = asyncio.Event()
        self._tainted: set[str] = set()
        self._being_tainted: set[str] = set()  # the watch may not show these yet
        self._has_refusals = False
        context.cache.assumptions.listeners.append(self._notice)
        if context.settings.webhook is None:
            _log.warning("no webhook is served without --listen, so the guard only looks for stuck pods")

    def webhooks(self) -> list[web.RouteDef]:
        return [web.post(WEBHOOK_PATHS["guard"], self._gate.handle)]

    async def lead(self) -> None:
        settings = self.context.settings.guard
        planner = TaintPlanner(self._cluster, settings.escalate_after, settings.most_escalated, settings.driver_timeout)

        def on_refusal(pod: Pod, node: str) -> None:
            planner.refused(pod, node, time.monotonic())
            self._changed.set()

        self._gate.on_refusal = on_refusal
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._gate.release_failed_bindings())
                tasks.create_task(self._rescuer.run())
                await self._reconcile_taints(planner)
        finally:
            self._gate.on_refusal = None
            if self.context.holds_lease():
                await self._step_down()

    def _notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, Node):
            self._tainted.discard(old.name)
        if isinstance(new, Node) and level_of(new):
            self._tainted.add(new.name)
        if self._tainted or self._has_refusals:
            self._changed.set()

    async def _reconcile_taints(self, planner: TaintPlanner) -> None:
        reported: set[tuple[str | None, str]] = set()
        while True:
            await self.context.cache.current.wait()
            self._changed.clear()
            started = time.monotonic()
            plan = planner.decide(self._tainted, started)
            self._has_refusals = bool(plan.levels)
            pause = max(_SHORTEST_PAUSE, 5 * (time.monotonic() - started))  # leaves most of the CPU to the webhook
            # In audit mode this only clears what an enforcing guard left.
            levels = [
                (node, level if self.context.settings.guard.enforce else Level.NONE) for node, level in plan.levels
            ]
            for level in (Level.DISCOURAGED, Level.BARRED):
                _TAINTED.labels(level.name.lower()).set(sum(found == level for _, found in levels))
            for node, message in plan.not_escalated:
                if (node.name, message) not in reported:
                    self.context.events.record(node, "NotEscalated", message, warning=True)
            reported = {(node.name, message) for node, message in plan.not_escalated}
            self._being_tainted = {node.name for node, level in levels if level}
            changes = {node.name: level for node, level in levels if level != level_of(node)}
            if not (self.context.holds_lease() and await set_levels(self.context.client, changes)):
                self._changed.set()
                pause += 0.5
            await asyncio.sleep(pause)
            await wait_at_most(self._changed, plan.wake_at and plan.wake_at - time.monotonic())

    async def _step_down(self) -> None:
        """Removes the taints, since no other guard may follow, and waits for the allowed bindings to appear."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STEP_DOWN_SECONDS):
                await set_levels(self.context.client, dict.fromkeys(self._tainted | self._being_tainted, Level.NONE))
                while len(self.context.cache.assumptions):
                    await asyncio.sleep(0.05)
