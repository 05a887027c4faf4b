"""Watches one node's pods, and keeps the cgroups of those that opted in at their shared limits."""

import asyncio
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
from berth.limits.live.agent.cgroups import CgroupTree
from berth.limits.live.agent.enforcer import Enforcement, Limits, enforce
from berth.limits.live.agent.systemd import Systemd
from berth.limits.shared_limit import OPT_IN, opts_in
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
        async with listening(health_routes(cache), settings.metrics), asyncio.TaskGroup() as tasks:
            tasks.create_task(cache.run())
            tasks.create_task(events.run())
            await _Agent(cache, events, tree).run(settings.resync)


class _Agent:
    def __init__(self, cache: InformerCache, events: Recorder, tree: CgroupTree) -> None:
        self._cluster, self._events, self._tree = cache.cluster, events, tree
        self._systemd = Systemd()
        self._changed = asyncio.Event()
        self._managed: dict[str, Limits] = {}  # by UID, what was last asked of its cgroup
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

    async def _reconcile(self) -> bool:
        """Enforces every pod's limits. Returns whether a starting pod's cgroup has yet to appear."""
        managed: dict[str, Limits] = {}
        problems, awaited = {}, False
        for pod in self._cluster.in_order(Pod):
            uid, shared = pod.metadata.uid, enforced_limits(pod)
            # A pod that opts out again gets back what it had. A limit that the kubelet has taken over stays.
            opted_out = not (pod.finished or opts_in(pod.shape.spec, pod.metadata.annotations))
            lifted = self._managed.get(uid, {}).keys() - summed_limits(pod.shape.spec).keys() if opted_out else ()
            limits: Limits = dict.fromkeys(lifted) | shared
            if not limits:
                continue
            if cgroup := self._tree.find(uid):
                result = await asyncio.to_thread(enforce, cgroup, limits, self._systemd)
                managed[uid] = limits if result.problems else dict(shared)
            elif pod.terminating or pod.phase != "Running":
                awaited |= not pod.terminating
                continue
            else:
                where = f"{self._tree.expected(uid)}; check --cgroup-root and --kubelet-cgroup-root"
                result = Enforcement(problems={"no-cgroup": f"its cgroup is not at {where}"})
            problems[uid] = result.problems
            self._report(pod, limits, result)
        self._managed, self._problems = managed, problems
        failing = sum(map(bool, problems.values()))
        _PODS.labels("enforced").set(len(problems) - failing)
        _PODS.labels("failing").set(failing)
        return awaited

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
                self._events.record(
                    pod, "SharedLimitFailed", f"The shared limit is not fully in force: {problem}.", True
                )
                _log.warning("shared limit not in force", pod=pod.key, cause=problem)
