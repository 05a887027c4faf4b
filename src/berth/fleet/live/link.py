"""The connection to one member. Each runs on its own, so that a member which hangs delays no other."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

import structlog

from berth.config.run import PlacementSettings
from berth.config.scheduler import SchedulerSettings
from berth.errors import BerthError
from berth.fleet.delivery import Order, Report
from berth.fleet.live.applier import Applier
from berth.fleet.readiness import FAILED
from berth.kube.objects.kind_spec import Reader
from berth.kube.objects.kinds import REGISTRY
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.kubeconfig import Context
from berth.runtime.informer.cache import InformerCache
from berth.runtime.informer.scheduler import SchedulerFollower
from berth.runtime.informer.snapshot import ClusterSnapshot
from berth.runtime.waiting import wait_at_most

MEMBER_KINDS = REGISTRY.watched_by(Reader.MEMBER)
TIMEOUT = 10
_PROBE_SECONDS = 2
_FAILED_PROBES = 2
_WHILE_STARTING = 1
_ORDERS_OF_A_NAMESPACE = 8  # at once
_BETWEEN_LOOKS = 0.01  # so that orders which end together cost one look at the rest
_GRACE_SECONDS = 5
_CONNECTING = "it is being connected to"
_log = structlog.get_logger()


class Link:
    def __init__(
        self, context: Context, settings: PlacementSettings, may_act: Callable[[], bool], wake: Callable[[], None]
    ) -> None:
        self.context, self._settings, self._may_act, self._wake = context, settings, may_act, wake
        self.unavailable_reason: str | None = _CONNECTING
        self.down_since: datetime | None = None
        self.snapshot: ClusterSnapshot | None = None
        self.reports: dict[str, Report] = {}  # by workload
        self._orders: dict[str, Order] = {}
        self._due: dict[str, float] = {}
        self._ordered = asyncio.Event()
        self._settled_by: float = time.monotonic() + _GRACE_SECONDS

    @property
    def is_starting(self) -> bool:
        """Whether the first connection is still being tried.

        Deciding now would crowd the members that answered first.
        """
        return time.monotonic() < self._settled_by

    def is_yet_to_report(self, workload: str) -> bool:
        """Whether the first report on a workload is still to come from a member that has not failed."""
        return workload not in self.reports and self.unavailable_reason in (None, _CONNECTING)

    def successor(self, context: Context) -> "Link":
        """A Link with new credentials. It keeps this one's health and state until those have been tried."""
        link = Link(context, self._settings, self._may_act, self._wake)
        link.unavailable_reason, link.down_since, link.snapshot, link.reports = (
            self.unavailable_reason,
            self.down_since,
            self.snapshot,
            self.reports,
        )
        link._settled_by = 0
        return link

    def give(self, orders: dict[str, Order]) -> None:
        self._due = {key: due for key, due in self._due.items() if orders.get(key) == self._orders.get(key)}
        self.reports = {key: report for key, report in self.reports.items() if key in orders}
        self._orders = orders
        self._ordered.set()

    async def run(self) -> None:
        while True:
            try:
                async with ApiClient(self.context, TIMEOUT) as client:
                    await self._probe(client)
                    async with asyncio.TaskGroup() as tasks:
                        tasks.create_task(self._deliver(client, tasks))
                        tasks.create_task(self._follow(client))
                        while True:
                            await asyncio.sleep(_PROBE_SECONDS)
                            await self._probe(client)
            except* Exception as failures:  # whatever a member answers, it must not stop the controller
                self._failed(failures.exceptions[0])
            await asyncio.sleep(_PROBE_SECONDS)

    async def _probe(self, client: ApiClient) -> None:
        await client.request("GET", "/api", attempts=_FAILED_PROBES)
        self.down_since = None

    def _failed(self, error: BaseException) -> None:
        # What was ready before an outage may not be after it, and must not end a move or a wave.
        self.reports, self._due = {}, {}
        # Expired credentials do not show that the member is down, so they start no failover.
        is_down = isinstance(error, ApiError) and error.inconclusive
        self.down_since = (self.down_since or datetime.now(UTC)) if is_down else None
        refusal = "its credentials do not work" if isinstance(error, BerthError) else "its answers cannot be read"
        if isinstance(error, ApiError) and error.throttled:
            refusal = "it is too busy to answer"
        self._set_health("it does not answer" if is_down else refusal, type(error).__name__)

    def _set_health(self, unavailable_reason: str | None, cause: str = "") -> None:
        if unavailable_reason != self.unavailable_reason:
            _log.info("member state", member=self.context.name, state=unavailable_reason or "healthy", cause=cause)
            self.unavailable_reason, self._settled_by = unavailable_reason, 0
            self._wake()

    async def _follow(self, client: ApiClient) -> None:
        if not self._settings.checks_capacity:
            return self._set_health(None)
        cache = InformerCache(client, MEMBER_KINDS)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(cache.run())
            await cache.current.wait()
            await (scheduler := SchedulerFollower(client, cache, SchedulerSettings())).refresh()
            tasks.create_task(scheduler.run())
            self.snapshot = ClusterSnapshot(cache.cluster)
            cache.assumptions.listeners.append(self.snapshot.notice)
            while True:
                self._set_health(None if cache.current.is_set() else "its objects cannot be read")
                await asyncio.sleep(_PROBE_SECONDS)

    async def _deliver(self, client: ApiClient, tasks: asyncio.TaskGroup) -> None:
        """Carries out each order that is due in a task of its own, so that a long one holds up no other namespace."""
        applier, running = Applier(client, self._may_act), dict[str, str]()  # each workload's namespace

        async def carry_out(key: str, order: Order) -> None:
            try:
                report = await applier.carry_out(order, lambda name: self._is_wanted(name, order))
            except ApiError:  # the probe says whether the member is down
                wait: float = _WHILE_STARTING
            else:
                is_done = report.problems or all(each.code == FAILED for each in report.unready.values())
                wait = self._settings.resync if is_done and not order.is_watched else _WHILE_STARTING
                if report != self.reports.get(key):
                    self.reports[key] = report
                    self._wake()
            if self._orders.get(key) == order:
                self._due[key] = time.monotonic() + wait
            del running[key]
            self._ordered.set()

        orders = self._orders
        while True:
            self._ordered.clear()
            if orders is not self._orders:
                applier.keep_only((orders := self._orders).values())
            now, busy = time.monotonic(), Counter(running.values())
            due = [key for key in self._orders if self._due.get(key, 0) <= now and key not in running]
            for key in sorted(due, key=lambda key: self._due.get(key, 0)):
                order = self._orders[key]
                if busy[order.namespace] < _ORDERS_OF_A_NAMESPACE:
                    busy[order.namespace] += 1
                    running[key] = order.namespace
                    tasks.create_task(carry_out(key, order))
            await wait_at_most(self._ordered, _WHILE_STARTING)
            await asyncio.sleep(_BETWEEN_LOOKS)

    def _is_wanted(self, name: str, order: Order) -> bool:
        others = (each for each in self._orders.values() if each.namespace == order.namespace)
        return any(
            name in each.objects or name in each.kept
            for each in others
            if name.startswith("v1 Secret ") or each.workload == order.workload
        )
