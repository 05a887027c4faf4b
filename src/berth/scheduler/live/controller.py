"""The scheduler's loop: chooses a node for one queued pod at a time, and binds the pods concurrently."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import structlog
from msgspec.structs import replace
from prometheus_client import Counter, Gauge, Histogram

from berth.cluster.scheduler_config import Scoring
from berth.kube.objects.kind_spec import Reader
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from berth.runtime.client.api import ApiError
from berth.runtime.controller import Controller, ControllerContext
from berth.runtime.waiting import wait_at_most
from berth.scheduler.claim_plan import planned_claims
from berth.scheduler.live.binder import Binder
from berth.scheduler.live.device_binder import DeviceBinder
from berth.scheduler.live.evictor import Evictor
from berth.scheduler.live.not_bound import NotBoundError
from berth.scheduler.live.pod_status import report_unscheduled
from berth.scheduling.choice import best_row, releases, reservations
from berth.scheduling.engine import Fit, describe, evaluate
from berth.scheduling.plugins.gang_scheduling import HELD_BY_SCHEDULER
from berth.scheduling.preemption import awaits_victims
from berth.scheduling.queue import SchedulingQueue
from berth.scheduling.victims import Eviction

_SECONDS_BETWEEN_YIELDS = 0.02
_STATUS_WRITERS = 8

_ATTEMPTS = Counter("berth_scheduler_attempts", "Attempts to schedule a pod, by result.", ["result"])
_WAITING = Gauge("berth_scheduler_pending_pods", "Pods of this scheduler that are not bound yet.")
_DECIDING = Histogram(
    "berth_scheduler_decision_seconds",
    "Time to choose a node for a pod, or to find that none fits.",
    buckets=(0.0005, 0.001, 0.002, 0.01, 0.1, 1),
)
_BINDING = Histogram(
    "berth_scheduler_binding_seconds",
    "Time from choosing a node to binding the pod, including volume provisioning.",
    buckets=(0.01, 0.1, 1, 10, 60, 600),
)
_log = structlog.get_logger()


class Scheduler(Controller):
    kinds = REGISTRY.watched_by(Reader.SCHEDULER)
    _loop: "_SchedulingLoop | None" = None  # while it leads

    async def lead(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                self._loop = _SchedulingLoop(self.context, tasks)
                await self._loop.run()
        finally:
            self._loop = None

    def is_in_burst(self) -> bool:
        return self._loop is not None and self._loop.is_in_burst()


class _SchedulingLoop:
    """Schedules pods while this replica is the leader. It keeps nothing that the next could not read again."""

    def __init__(self, context: ControllerContext, tasks: asyncio.TaskGroup) -> None:
        self._context = context
        self._tasks = tasks
        self._cluster = context.cache.cluster
        self._assumptions = context.cache.assumptions
        self._cluster.scheduler_config = replace(
            self._cluster.scheduler_config, scoring=Scoring(context.settings.scoring)
        )
        self._queue = SchedulingQueue(context.settings.scheduler_name)
        self._devices = DeviceBinder(context, tasks, self._notice_freed)
        self._binder = Binder(context, self._devices)
        self._evictor = Evictor(context)
        self._changed = asyncio.Event()
        self._placing = False
        self._last_write: dict[str, asyncio.Task[None]] = {}  # by pod
        self._status_writers = asyncio.Semaphore(_STATUS_WRITERS)

    async def run(self) -> None:
        for pod in self._cluster.pending.values():
            self._queue.notice(None, pod)
        self._assumptions.listeners.append(self._notice)
        self._context.cache.on_new_rules.append(self._activate_all)
        try:
            while True:
                await self._binder.backpressure.until_may_decide()
                await self._context.cache.current.wait()
                await self._schedule_some()
        finally:
            self._assumptions.listeners.remove(self._notice)
            self._context.cache.on_new_rules.remove(self._activate_all)
            self._binder.backpressure.expect_more(False)
            self._devices.holds.clear()
            _WAITING.set(0)

    def is_in_burst(self) -> bool:
        return self._binder.is_in_burst()

    def _activate_all(self) -> None:
        for key in self._cluster.pending:
            self._queue.activate(key)
        self._changed.set()

    def _notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        assumed = isinstance(new, Pod) and self._assumptions.assumed_node(new.key, new.metadata.uid) is not None
        self._queue.notice(old, new, assumed)
        self._devices.notice(old, new)
        self._evictor.notice(old)
        if new is None and isinstance(old, Pod):  # perhaps the victim that a nominee waits for
            for key in self._cluster.nominees.get(old.node_name, ()):
                self._queue.activate(key)
        if not self._placing:
            self._binder.notice(old, new)
        self._changed.set()

    def _notice_freed(self, claim: ResourceClaim) -> None:
        self._queue.notice(claim, None)
        self._binder.notice(claim, None)
        self._changed.set()

    async def _schedule_some(self) -> None:
        yield_at = time.monotonic() + _SECONDS_BETWEEN_YIELDS
        while (now := time.monotonic()) < yield_at and self._context.may_act():
            if (key := self._queue.pop(now)) is None:
                _WAITING.set(len(self._queue))
                self._binder.backpressure.expect_more(False)
                self._changed.clear()
                due = self._queue.next_due()
                await wait_at_most(self._changed, None if due is None else due - now)
                return
            if pod := self._cluster.pending.get(key):
                self._decide(pod, now)
                _DECIDING.observe(time.monotonic() - now)
        _WAITING.set(len(self._queue))
        self._binder.backpressure.expect_more(True)
        await asyncio.sleep(0 if self._context.holds_lease() else 0.1)

    def _decide(self, pod: Pod, now: float) -> None:
        if leftovers := self._devices.leftovers_of(pod):
            self._write_in_order(pod, partial(self._release, pod, leftovers, ()))
            return
        spec = pod.shape.spec
        if (spec.scheduling_group or spec.workload_ref) and not spec.scheduling_gates:
            fit = evaluate(self._cluster, replace(pod, refusal=HELD_BY_SCHEDULER))
        else:
            fit = evaluate(self._cluster, pod)
        row = best_row(fit)
        if row is None:
            self._handle_unschedulable(fit, now)
            return
        node, claims = fit.state.nodes.at(row).name, planned_claims(fit, row)
        # An assumed write would end at the claim's next version, which has only the finalizer. The binder holds these.
        writes = [each for each in reservations(fit, row) if not isinstance(each, ResourceClaim)]
        self._placing = True
        self._assumptions.place(pod, node, writes)
        self._placing = False
        self._write_in_order(pod, partial(self._bind, pod, node, self._binder.prepare(pod, node, writes, claims), now))

    def _handle_unschedulable(self, fit: Fit, now: float) -> None:
        pod, codes = fit.state.pod, fit.codes()
        preempted_on = self._evictor.node_with_victims_of(pod)
        if in_the_way := releases(fit):
            self._write_in_order(pod, partial(self._release, pod, (), in_the_way))
            return
        status_is_current = codes == {"scheduling-gated"} or (preempted_on and pod.nominated_node)
        if status_is_current or self._awaits_claim_controller(fit):
            self._queue.add_unschedulable(pod, fit.profile, codes, now)
            return
        message = describe(fit.summary(), len(self._cluster.nodes.names))
        eviction, nominated = None, ""
        if preempted_on:  # the watch has shown the pod as it was before its nomination
            nominated = preempted_on
        elif pod.nominated_node and awaits_victims(fit):
            nominated = pod.nominated_node
        elif eviction := self._evictor.choose(fit):
            nominated = eviction.node
        if nominated != pod.nominated_node:
            self._assumptions.write(replace(pod, nominated_node=nominated))
        self._queue.add_unschedulable(pod, fit.profile, codes, now)
        _ATTEMPTS.labels("unschedulable").inc()
        if eviction:
            self._binder.backpressure.count_preempting(1)
            self._write_in_order(pod, partial(self._preempt, pod, message, eviction))
            # Also if it is cancelled before it starts, or the last Events would be held back until the process ends.
            self._last_write[pod.key].add_done_callback(lambda _: self._binder.backpressure.count_preempting(-1))
        else:
            self._write_in_order(pod, partial(self._report, pod, "Unschedulable", message, nominated))

    def _awaits_claim_controller(self, fit: Fit) -> bool:
        """Whether the pod lacks only a claim that is about to be made from its template."""
        reason = fit.pre_filter_reason
        if reason is None or reason.code != "resource-claim-missing":
            return False
        kind, _, key = (reason.object or "").partition("/")
        return kind == ResourceClaimTemplate.__name__ and key in self._cluster.all(ResourceClaimTemplate)

    async def _release(self, pod: Pod, leftovers: Sequence[ResourceClaim], in_the_way: Sequence[KubeObject]) -> None:
        try:
            async with self._status_writers:
                await self._devices.release(pod, leftovers, in_the_way)
        except ApiError as error:
            if error.status not in (404, 409):  # the watch is behind
                await self._report(pod, "SchedulerError", f"releasing devices: {error}", pod.nominated_node)
        self._retry(pod)

    def _write_in_order(self, pod: Pod, write: Callable[[], Awaitable[None]]) -> None:
        """Starts a write after the pod's earlier ones end, so that an old condition cannot overwrite its binding."""
        key, earlier = pod.key, self._last_write.get(pod.key)

        async def after_earlier() -> None:
            if earlier:
                await asyncio.wait([earlier])
            await write()
            if self._last_write[key] is asyncio.current_task():
                del self._last_write[key]

        self._last_write[key] = self._tasks.create_task(after_earlier())

    async def _bind(self, pod: Pod, node: str, bind: Callable[[], Awaitable[bool]], decided_at: float) -> None:
        try:
            bound = await bind()
        except NotBoundError as error:
            _ATTEMPTS.labels("error").inc()
            _log.warning("not bound", pod=pod.key, node=node, cause=str(error))
            self._assumptions.forget(pod.key, pod.metadata.uid)
            self._retry(pod)
            await self._report(pod, "SchedulerError", str(error), pod.nominated_node)
            return
        if bound:
            _ATTEMPTS.labels("scheduled").inc()
            _BINDING.observe(time.monotonic() - decided_at)
            self._context.events.record(pod, "Scheduled", f"Successfully assigned {pod.key} to {node}")

    async def _report(self, pod: Pod, reason: str, message: str, nominated: str) -> None:
        async with self._status_writers:
            await self._write_status(pod, reason, message, nominated)

    async def _preempt(self, pod: Pod, message: str, eviction: Eviction) -> None:
        try:
            async with self._evictor.in_flight:
                is_nominated = await self._write_status(pod, "Unschedulable", message, eviction.node)
            if not is_nominated:
                self._evictor.abandon(pod, eviction)
            elif not await self._evictor.evict(pod, eviction, lambda: bool(self._if_waiting(pod))):
                self._retry(pod)
        except ApiError as error:
            self._write_failed(pod, error)

    async def _write_status(self, pod: Pod, reason: str, message: str, nominated: str) -> bool:
        """Says why the pod waits. False if that failed, or if it waits no more."""
        if (observed := self._if_waiting(pod)) is None:
            return False
        self._context.events.record(pod, "FailedScheduling", message, warning=True)
        try:
            await report_unscheduled(self._context.client, observed, reason, message, nominated)
        except ApiError as error:
            self._write_failed(pod, error)
            return False
        return True

    def _if_waiting(self, pod: Pod) -> Pod | None:
        """The pod as the watch last showed it. None if it is gone, or has been given a node."""
        observed, uid = self._assumptions.observed(Pod, pod.key), pod.metadata.uid
        is_pending = observed and observed.metadata.uid == uid and observed.needs_node
        return observed if is_pending and not self._assumptions.assumed_node(pod.key, uid) else None

    def _write_failed(self, pod: Pod, error: ApiError) -> None:
        _log.warning("status not written", pod=pod.key, error=str(error))
        self._retry(pod)

    def _retry(self, pod: Pod) -> None:
        if pod.key in self._cluster.pending:
            self._queue.retry(pod.key, time.monotonic())
            self._changed.set()
