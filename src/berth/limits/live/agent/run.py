"""Watches one node's pods, and keeps the cgroups of those that opted in at their shared limits."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import structlog
from prometheus_client import Counter, Gauge

from berth.config.target import Address, Target
from berth.errors import ClusterError
from berth.kube.objects.kind_spec import Reader
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.quantity import format_amount
from berth.limits.enforced import enforced_limits
from berth.limits.live.agent.cgroups import CgroupTree, PodCgroup
from berth.limits.live.agent.enforcer import Enforcement, Limits, enforce
from berth.limits.live.agent.removal import Removal
from berth.limits.live.agent.systemd import Systemd
from berth.limits.shared_limit import OPT_IN
from berth.limits.stock import summed_limits
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.credentials import find_context
from berth.runtime.client.paths import collection_path
from berth.runtime.events import Recorder
from berth.runtime.health import health_routes
from berth.runtime.informer.cache import InformerCache
from berth.runtime.process import run_until_signalled
from berth.runtime.serving import listening
from berth.runtime.waiting import wait_at_most

_WHILE_STARTING = 0.1  # a container runs without the shared limit until its pod's cgroup is found
_FLUSH_SECONDS = 5
_PODS = Gauge("berth_agent_pods", "Pods with a shared limit to enforce.", ["state"])
_WRITES = Counter("berth_agent_writes", "Limits set or repaired.", ["what"])
_FAILURES = Counter("berth_agent_failures", "Attempts that left a shared limit unenforced.", ["cause"])
_log = structlog.get_logger()


class AgentSettings(NamedTuple):
    target: Target
    node: str
    cgroup_root: Path
    kubelet_root: str
    resync: float
    metrics: Address
    daemon_set: tuple[str, str] | None = None  # the namespace and name of the one that runs the agent
    restore: bool = False  # restore the kubelet's limits and exit


def run_agent(settings: AgentSettings) -> None:
    run_until_signalled(_run(settings, CgroupTree(settings.cgroup_root, settings.kubelet_root)), node=settings.node)


async def _run(settings: AgentSettings, tree: CgroupTree) -> None:
    own_pods = {"fieldSelector": f"spec.nodeName={settings.node}"}
    async with ApiClient(find_context(settings.target)) as client:
        try:
            await client.get(collection_path(Pod), limit="1", **own_pods)
        except ApiError as error:
            raise ClusterError(f"The agent cannot read pods: {error}") from None
        cache = InformerCache(client, REGISTRY.watched_by(Reader.AGENT), own_pods)
        events = Recorder(client, "berth-agent")
        agent = _Agent(cache, events, tree)
        async with (
            _restoring_on_removal(agent, client, settings),
            listening(health_routes(cache), settings.metrics),
            asyncio.TaskGroup() as tasks,
        ):
            background = [tasks.create_task(cache.run()), tasks.create_task(events.run())]
            if not settings.restore:
                await agent.run(settings.resync)
            await cache.current.wait()
            await agent.restore()
            await events.flush(_FLUSH_SECONDS)
            for task in background:
                task.cancel()


@contextlib.asynccontextmanager
async def _restoring_on_removal(agent: "_Agent", client: ApiClient, settings: AgentSettings) -> AsyncIterator[None]:
    """Restores the kubelet's limits on the way out, if no other agent will follow this one."""
    if not settings.daemon_set:
        yield
        return
    removal = Removal(client, settings.node, *settings.daemon_set)
    watching = asyncio.create_task(removal.watch())
    try:
        yield
    finally:
        removed = await removal.has_happened()
        watching.cancel()
        if removed:
            await agent.restore()
        else:
            _log.info("shared limits stay for the next agent")


class _Agent:
    def __init__(self, cache: InformerCache, events: Recorder, tree: CgroupTree) -> None:
        self._cluster, self._events, self._tree = cache.cluster, events, tree
        self._systemd = Systemd()
        self._writer = ThreadPoolExecutor(1)  # so that a write that was under way at a signal cannot follow a restore
        self._changed = asyncio.Event()
        self._limited: dict[str, set[str]] = {}  # by UID, the resources whose limit in the pod's cgroup is an agent's
        self._problems: dict[str, dict[str, str]] = {}
        cache.assumptions.listeners.append(self._notice)

    def _notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if any(OPT_IN in found.metadata.annotations for found in (old, new) if found):
            self._changed.set()

    async def run(self, resync: float) -> None:
        """Reconciles the cgroups until cancelled. While the watch is down, it uses the pods that it last saw."""
        while True:
            self._changed.clear()
            awaited = await self._reconcile()
            await wait_at_most(self._changed, _WHILE_STARTING if awaited else max(resync, _WHILE_STARTING))

    async def restore(self) -> None:
        """Gives every pod's cgroup the limits that the kubelet gave it."""
        failed, pods = [], self._running_pods()
        for pod in pods:
            if cgroup := self._tree.find(pod.metadata.uid):
                # An opted-in pod may have no record: that takes Linux 5.7, and Berth 0.1.0 kept none.
                self._limited_in(pod, cgroup).update(enforced_limits(pod))
                if (await self._apply(pod, cgroup, {})).problems:
                    failed.append(pod.key)
        if failed:
            raise ClusterError(f"The kubelet's limits could not be restored for these pods: {', '.join(failed)}.")
        _log.info("the kubelet's limits are restored", pods=len(pods))

    def _running_pods(self) -> list[Pod]:
        return [pod for pod in self._cluster.in_order(Pod) if not pod.finished]

    async def _reconcile(self) -> bool:
        """Enforces every pod's limits. Returns whether a starting pod's cgroup has yet to appear."""
        problems, awaited, pods = {}, False, self._running_pods()
        for pod in pods:
            uid, shared = pod.metadata.uid, enforced_limits(pod)
            if not shared and self._limited.get(uid) == set():
                continue
            if cgroup := self._tree.find(uid):
                result = await self._apply(pod, cgroup, shared)
            elif not shared:
                self._limited[uid] = set()
                continue
            elif pod.terminating or pod.phase != "Running":
                awaited |= not pod.terminating
                continue
            else:
                where = f"{self._tree.expected(uid)}; check --cgroup-root and --kubelet-cgroup-root"
                result = Enforcement(problems={"no-cgroup": f"its cgroup is not at {where}"})
                self._report(pod, dict(shared), result)
            if shared or result.problems:
                problems[uid] = result.problems
        present = {pod.metadata.uid for pod in pods}
        self._limited = {uid: resources for uid, resources in self._limited.items() if uid in present}
        self._problems = problems
        failing = sum(map(bool, problems.values()))
        _PODS.labels("enforced").set(len(problems) - failing)
        _PODS.labels("failing").set(failing)
        return awaited

    def _limited_in(self, pod: Pod, cgroup: PodCgroup) -> set[str]:
        if pod.metadata.uid not in self._limited:
            self._limited[pod.metadata.uid] = cgroup.recorded()
        return self._limited[pod.metadata.uid]

    async def _apply(self, pod: Pod, cgroup: PodCgroup, shared: dict[str, int]) -> Enforcement:
        """Sets these shared limits, and lifts any other that an agent set, unless the kubelet has taken it over."""
        limited = self._limited_in(pod, cgroup)
        limits: Limits = dict.fromkeys(sorted(limited - summed_limits(pod.shape.spec).keys())) | shared
        if shared:  # recorded first, so that a crash leaves no limit without its record
            limited.update(shared)
            cgroup.record(limited)
        result = await asyncio.get_running_loop().run_in_executor(self._writer, enforce, cgroup, limits, self._systemd)
        if not result.problems and limited != shared.keys():
            limited.intersection_update(shared)
            cgroup.record(limited)
        self._report(pod, limits, result)
        return result

    def _report(self, pod: Pod, limits: Limits, result: Enforcement) -> None:
        for what in result.written:
            _WRITES.labels(what).inc()
        if written := {name: limits[name] for name in result.written if name in limits}:
            amounts = (
                f"{name} {format_amount(name, limit) if limit else 'unlimited'}" for name, limit in written.items()
            )
            self._events.record(pod, "SharedLimitSet", message := f"The pod's cgroup now has {', '.join(amounts)}.")
            _log.info("limits set", pod=pod.key, message=message)
        for cause, problem in result.problems.items():
            _FAILURES.labels(cause).inc()
            if cause not in self._problems.get(pod.metadata.uid, ()):
                state = "in force" if any(limits.values()) else "lifted"
                self._events.record(
                    pod, "SharedLimitFailed", f"The shared limit is not fully {state}: {problem}.", True
                )
                _log.warning(f"shared limit not {state}", pod=pod.key, cause=problem)
