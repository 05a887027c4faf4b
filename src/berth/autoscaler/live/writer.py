"""Carries out the autoscaler's orders. Each is checked against the cluster as it is by then."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
import structlog
from prometheus_client import Counter

from berth.autoscaler.orders import Grow, Orders, Release, Retire
from berth.disruption.drain import Drain, is_detached
from berth.kube.objects.machine_api import BaseMachine
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroup, NodeGroupStatus
from berth.kube.objects.pod import Pod
from berth.kube.quantity import quantity_text
from berth.kube.read.decode import decode_object
from berth.kube.well_known import is_marked_unneeded
from berth.nodegroups.providers.pool import OWN_MARK, MachinePool
from berth.runtime.client.api import JSON_PATCH, ApiClient, ApiError
from berth.runtime.client.paths import api_path, object_path
from berth.runtime.controller import ControllerContext
from berth.runtime.eviction import evict, is_empty
from berth.runtime.node_edits import node_path
from berth.runtime.node_ownership import NodeOwner

_EVICTIONS_AT_ONCE = 8
_NODES = Counter("berth_autoscaler_nodes", "Changes to replicas.", ["group", "change"])
_FAILURES = Counter("berth_autoscaler_failed_writes", "Orders that the API server did not take.")
_log = structlog.get_logger()


class Writer:
    def __init__(
        self,
        context: ControllerContext,
        management: ApiClient,
        resized: Callable[[str, int, str | None, datetime], None],
    ) -> None:
        self._context, self._client, self._management = context, context.client, management
        self._resized = resized
        self._cluster = context.cache.cluster
        self._owner = NodeOwner.of_autoscaler(context.client)
        self._groups: dict[str, NodeGroup] = {}
        self._touched: set[str] = set()  # nodes whose taint or cordon the watch may not show yet
        self._past_return: set[str] | None = None  # nodes whose Machine is going; unknown before the first orders
        self._evicting = asyncio.Semaphore(_EVICTIONS_AT_ONCE)

    async def carry_out(self, orders: Orders, groups: dict[str, NodeGroup]) -> None:
        """One that fails is not tried again here: the next step decides afresh."""
        self._groups, self._past_return = dict(groups), set(orders.past_return)
        self._touched = {*orders.soft_taint, *(node.name for node in orders.cordon)}
        saved = {name: await self._try(partial(self._save, name, each)) for name, each in orders.statuses.items()}
        writes = [partial(self._release, each) for each in orders.release]
        writes += [partial(self._mark, pool, machine, None) for pool, machine in orders.unmark]
        writes += [partial(self._grow, each) for each in orders.grow]
        # What a group's nodes were like, and that it is backed off, must be on record before they go.
        writes += [partial(self._retire, each) for each in orders.retire if saved.get(each.pool.name, True)]
        writes += [partial(self._owner.soft_taint, [node], away) for node, away in orders.soft_taint.items()]
        writes += [partial(self._cordon, node) for node in orders.cordon]
        for write in writes:
            await self._try(write)
        await asyncio.gather(*(self._try(partial(self._evict, pod)) for pod in orders.evict))

    async def let_go(self) -> None:
        """Leaves no taint, and no cordon but on a node whose Machine is going, for a leader that may never come."""
        nodes = self._cluster.all(Node).values()
        tainted = {node.name for node in nodes if is_marked_unneeded(node)}
        held = {node.name for node in nodes if self._owner.is_held(node)} | self._touched
        await self._owner.soft_taint(tainted | self._touched, away=False)
        for name in () if self._past_return is None else held - self._past_return:
            await self._owner.release(name)

    async def _try(self, write: Callable[[], Awaitable[None]]) -> bool:
        try:
            if allowed := self._context.may_act():
                await write()
        except ApiError as error:
            _FAILURES.inc()
            _log.warning("write failed", error=str(error))
            return False
        return allowed

    async def _save(self, name: str, status: NodeGroupStatus) -> None:
        groups = api_path(NodeGroup.api_version, "NodeGroup")
        if name not in self._groups:
            body = {"apiVersion": NodeGroup.api_version, "kind": "NodeGroup", "metadata": {"name": name}}
            self._groups[name] = decode_object(NodeGroup, await self._client.request("POST", groups, body))
        stored, written = self._groups[name], msgspec.to_builtins(status, enc_hook=quantity_text)
        replacing = [{"op": "add", "path": "/status", "value": written}]
        await self._client.patch(f"{object_path(stored)}/status", replacing, JSON_PATCH)
        if status.back_off and status.back_off != stored.status.back_off:
            self._tell(stored, "BackedOff", status.back_off.cause, warning=True)

    async def _grow(self, order: Grow) -> None:
        pending = self._cluster.pending
        count = sum(not pods or any(key in pending for key in pods) for pods in order.pods_by_node)
        try:
            if count:
                await self._set_replicas(order.pool, order.pool.replicas + count, order.why)
        except ApiError as error:
            if not (error.transient or error.status in (401, 409)):
                self._resized(
                    order.pool.name, order.pool.replicas, f"more replicas were refused: {error}", datetime.now(UTC)
                )
            raise

    async def _retire(self, order: Retire) -> None:
        for drain in order.drains:
            if not await self._is_done(drain):
                return
        self._past_return = {*(self._past_return or ()), *(drain.node for drain in order.drains)}
        for machine in order.machines:
            await self._mark(order.pool, machine, OWN_MARK)
        try:
            await self._set_replicas(order.pool, order.replicas, order.why)
        except ApiError as error:
            # If it may have happened, the marks must stay, or another Machine would go.
            for machine in () if error.inconclusive else order.machines:
                await self._mark(order.pool, machine, None)
            raise

    async def _is_done(self, drain: Drain) -> bool:
        node = decode_object(Node, await self._client.request("GET", node_path(drain.node)))
        held = self._owner.is_held(node) and node.spec.unschedulable
        return held and await is_empty(self._client, drain) and is_detached(self._cluster, drain.node)

    async def _mark(self, pool: MachinePool, machine: BaseMachine, value: str | None) -> None:
        metadata = {"uid": machine.metadata.uid, "annotations": dict.fromkeys(pool.delete_keys, value)}
        await self._management.patch(object_path(machine), {"metadata": metadata})

    async def _set_replicas(self, pool: MachinePool, replicas: int, why: str) -> None:
        path = f"{object_path(pool.target)}/scale"
        scale: dict[str, Any] = await self._management.get(path)
        if scale["spec"].get("replicas", 0) != pool.replicas or not self._context.holds_lease():
            raise ApiError(409, f"the replicas of {pool.target.ref} changed after they were read")
        version = {"resourceVersion": scale["metadata"]["resourceVersion"]}
        await self._management.patch(path, {"metadata": version, "spec": {"replicas": replicas}})
        self._resized(pool.name, pool.replicas, None, datetime.now(UTC))
        grew = replicas > pool.replicas
        _NODES.labels(pool.name, "added" if grew else "removed").inc(abs(replicas - pool.replicas))
        message = f"{pool.target.ref}: {pool.replicas} to {replicas} replicas. {why}"
        self._tell(self._groups.get(pool.name), "ScaledUp" if grew else "ScaledDown", message)

    async def _cordon(self, node: Node) -> None:
        if await self._owner.cordon(node.name):
            self._tell(node, "Draining", "It is not needed: its pods fit on the nodes that stay.")

    async def _release(self, order: Release) -> None:
        await self._owner.release(order.node.name)
        self._tell(order.node, "DrainGivenUp", f"It takes pods again: {order.why}.")

    async def _evict(self, pod: Pod) -> None:
        async with self._evicting:
            node = self._cluster.get(Node, pod.node_name)
            try:
                if node and node.spec.unschedulable and self._owner.is_held(node) and self._context.may_act():
                    await evict(self._client, pod)
            except ApiError as error:
                if error.status not in (404, 409, 429):  # it is gone, or its budget is spent for now
                    raise

    def _tell(self, about: KubeObject | None, reason: str, message: str, warning: bool = False) -> None:
        _log.info(reason, object=about and about.ref, message=message)
        if about:
            self._context.events.record(about, reason, message, warning)
