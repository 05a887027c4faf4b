"""Runs one controller in this process, with its own informer cache and Lease."""

import asyncio
import contextlib
import gc
import pkgutil
import time

import structlog
from prometheus_client import Gauge

from berth.config.run import RunSettings
from berth.kube.objects.pod import Pod
from berth.runtime.batching import BatchingSelector
from berth.runtime.client.access import check_reads
from berth.runtime.client.api import ApiClient
from berth.runtime.client.credentials import find_context
from berth.runtime.controller import Controller, ControllerContext
from berth.runtime.events import Recorder
from berth.runtime.health import health_routes
from berth.runtime.informer.cache import InformerCache
from berth.runtime.informer.scheduler import SchedulerFollower
from berth.runtime.lease import Lease, LeaseLostError
from berth.runtime.process import run_until_signalled
from berth.runtime.serving import listening, serving_webhooks

# By name, so that a process loads only its own.
CONTROLLERS = {
    "scheduler": "berth.scheduler.live.controller:Scheduler",
    "guard": "berth.guard.live.controller:Guard",
    "autoscaler": "berth.autoscaler.live.controller:AutoscalerController",
    "limits": "berth.limits.live.controller:Limits",
    "placement": "berth.fleet.live.controller:Placement",
    "start-first": "berth.start_first.live.controller:StartFirstController",
    "placeholders": "berth.placeholders.live.controller:PlaceholdersController",
}

_FLUSH_TIMEOUT = 3
_COLLECTION_SECONDS = 60.0
# With Python's own thresholds, collections come often enough to show in a webhook's 99th percentile.
_COLLECTION_THRESHOLDS = (20_000, 2, 2)
_LEADER = Gauge("berth_leader", "1 while this replica is the leader.", ["controller"])
_READY = Gauge("berth_ready", "1 while every watch is up.", ["controller"])
_log = structlog.get_logger()


def run_controller(name: str, settings: RunSettings) -> None:
    selector = BatchingSelector()
    run_until_signalled(_connect_and_run(name, settings, selector), selector.new_loop, controller=name)


async def _connect_and_run(name: str, settings: RunSettings, selector: BatchingSelector) -> None:
    async with ApiClient(find_context(settings.target)) as client:
        await _Runner(name, settings, client, selector).run()


async def _collect_garbage() -> None:
    """Collects garbage periodically.

    Python's own trigger counts objects, so it keeps dead connections' buffers for hours.
    """
    pause = _COLLECTION_SECONDS
    while True:
        await asyncio.sleep(pause)
        started = time.process_time()
        gc.collect()
        pause = max(_COLLECTION_SECONDS, 1000 * (time.process_time() - started))


class _Runner:
    def __init__(self, name: str, settings: RunSettings, client: ApiClient, selector: BatchingSelector) -> None:
        self._name, self._settings, self._client = name, settings, client
        self._namespace = settings.namespace or client.context.namespace
        # Schedulers with different names serve different pods, so they must not share a Lease.
        suffix = f"-{settings.scheduler_name}" if name == "scheduler" and settings.scheduler_name != "berth" else ""
        self._lease_name = f"berth-{name}{suffix}"
        controller: type[Controller] = pkgutil.resolve_name(CONTROLLERS[name])
        elects = settings.leader_elect and controller.needs_lease
        lease = self._lease = Lease(client, self._namespace, self._lease_name) if elects else None
        self._cache = InformerCache(client, controller.kinds)
        self._scheduler = SchedulerFollower(client, self._cache, settings.scheduler, settings.scheduler_name)
        self._events = Recorder(client, f"berth-{name}")
        context = ControllerContext(settings, client, self._cache, self._events, lambda: lease is None or lease.held)
        self._controller = controller(context)
        selector.is_in_burst = self._controller.is_in_burst
        _READY.labels(name).set_function(self._cache.current.is_set)
        _LEADER.labels(name).set(0)

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(listening(health_routes(self._cache), self._settings.metrics))
            if (webhook := self._settings.webhook) and (routes := self._controller.webhooks()):
                await stack.enter_async_context(serving_webhooks(routes + health_routes(self._cache, False), webhook))
            await check_reads(self._client, self._name, self._controller.kinds, self._lease.path if self._lease else "")
            async with asyncio.TaskGroup() as group:
                # A stop cancels this task alone, so the watches and events outlive the controller's clean-up.
                for work in (self._cache.run, self._events.run, _collect_garbage):
                    group.create_task(work())
                try:
                    await self._cache.current.wait()
                    if Pod in self._controller.kinds:
                        await self._scheduler.refresh()
                        group.create_task(self._scheduler.run())
                    await self._run_leader_election()
                finally:
                    await self._events.flush(_FLUSH_TIMEOUT)

    async def _run_leader_election(self) -> None:
        gc.freeze()  # the first list is most of what will ever be kept, and a full collection over it takes seconds
        gc.set_threshold(*_COLLECTION_THRESHOLDS)
        if self._lease is None:
            await self._lead()
        while self._lease:
            try:
                await self._lease.while_held(self._lead)
            except LeaseLostError as error:
                _log.warning("standing by", cause=str(error))

    async def _lead(self) -> None:
        if self._lease:
            await self._cache.catch_up()
        _LEADER.labels(self._name).set(1)
        try:
            await self._controller.lead()
        finally:
            _LEADER.labels(self._name).set(0)
            if self._lease:
                self._lease.release_on_stop = not len(self._cache.assumptions)
            self._cache.assumptions.forget_all()
