"""Carries out the autoscaler's orders. Each is checked against the cluster as it is by then."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from pkgutil import resolve_name

import msgspec
import structlog
from prometheus_client import Counter

from berth.autoscaler.live.actuator import Actuator
from berth.autoscaler.orders import (
    CancelDeletion,
    CancelRequests,
    DeleteNodes,
    EndReplacement,
    Increase,
    Orders,
    StartReplacement,
    Uncordon,
)
from berth.autoscaler.scale_down.blockers import scale_down_policy
from berth.autoscaler.scale_down.removals import drain_of
from berth.disruption.drain import Drain
from berth.disruption.drain_simulator import DrainSimulator
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroup, NodeGroupStatus
from berth.kube.objects.pod import Pod
from berth.kube.quantity import quantity_text
from berth.kube.read.decode import decode_object
from berth.kube.well_known import is_marked_unneeded
from berth.nodegroups.group import Group
from berth.nodegroups.provider import ProvidedGroup
from berth.runtime.client.api import JSON_PATCH, ApiClient, ApiError
from berth.runtime.client.paths import api_path, object_path
from berth.runtime.controller import ControllerContext
from berth.runtime.eviction import confirm_finished, evict
from berth.runtime.node_ownership import NodeOwner
from berth.runtime.released_pods import give_back, release_pod

_EVICTIONS_AT_ONCE = 8
_NODES = Counter("berth_autoscaler_nodes", "Changes to replicas.", ["group", "change"])
_FAILURES = Counter("berth_autoscaler_failed_writes", "Orders that the API server did not take.")
_series: set[tuple[str, str]] = set()  # the labels that _NODES has; it outlasts a change of leader
_log = structlog.get_logger()


def _remove_series_of_others(groups: dict[str, NodeGroup]) -> None:
    for labels in [each for each in _series if each[0] not in groups]:
        _series.remove(labels)
        _NODES.remove(*labels)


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
        self._actuators: dict[str, Actuator[ProvidedGroup]] = {}
        self._touched: set[str] = set()  # nodes whose taint or cordon the watch may not show yet
        self._being_deleted: set[str] | None = None  # nodes; unknown before the first orders
        settings = context.settings.autoscaler
        policy = scale_down_policy(settings.deletes_empty_dir, settings.start_first)
        self.simulator = DrainSimulator(self._cluster, policy, datetime.now(UTC))  # the controller tells it of changes
        self._evicting = asyncio.Semaphore(_EVICTIONS_AT_ONCE)

    async def carry_out(self, orders: Orders, groups: dict[str, NodeGroup]) -> None:
        """Makes the writes in turn. One that fails is not tried again here: the next step decides afresh."""
        self._groups, self._being_deleted = dict(groups), set(orders.being_deleted)
        _remove_series_of_others(groups)
        self._touched = {*orders.soft_taint, *(node.name for node in orders.cordon)}
        saved = {name: await self._try(partial(self._save, name, each)) for name, each in orders.statuses.items()}
        writes = [partial(self._uncordon, each) for each in orders.uncordon]
        writes += [partial(self._cancel_deletion, each) for each in orders.cancel_deletion]
        writes += [partial(self._increase, each) for each in orders.increase]
        writes += [partial(self._end_replacement, each) for each in orders.end_replacement]
        writes += [partial(self._start_replacement, each) for each in filter(None, [orders.start_replacement])]
        # What a group's nodes were like, and that it is backed off, must be on record before they go.
        unsaved = {name for name, written in saved.items() if not written}
        cancellations = (each for each in orders.cancel_requests if each.group.name not in unsaved)
        writes += [partial(self._cancel_requests, each) for each in cancellations]
        writes += [partial(self._delete, each) for each in orders.delete if each.group.name not in unsaved]
        writes += [partial(self._owner.soft_taint, [node], away) for node, away in orders.soft_taint.items()]
        writes += [partial(self._cordon, node) for node in orders.cordon]
        writes += [partial(self._release, *each) for each in orders.release]
        writes += [partial(self._give_back, *each) for each in orders.give_back]
        for write in writes:
            await self._try(write)
        await asyncio.gather(*(self._try(partial(self._evict, pod)) for pod in orders.evict))

    async def release_nodes(self) -> None:
        """Removes the autoscaler's taints, and its cordons but on nodes being deleted. No other leader may come."""
        nodes = self._cluster.all(Node).values()
        tainted = {node.name for node in nodes if is_marked_unneeded(node)}
        cordoned = {node.name for node in nodes if self._owner.owns(node)} | self._touched
        await self._owner.soft_taint(tainted | self._touched, away=False)
        for name in () if self._being_deleted is None else cordoned - self._being_deleted:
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
            self._record_event(stored, "BackedOff", status.back_off.cause, warning=True)

    def _actuator(self, group: Group) -> tuple[Actuator[ProvidedGroup], ProvidedGroup]:
        """The actuator of the group's provider, and the group as that provider reported it."""
        assert group.provider and group.provider.actuator and group.provided, "the decider scales no other group"
        name = group.provider.actuator
        if name not in self._actuators:
            self._actuators[name] = resolve_name(name)(self._context, self._management)
        return self._actuators[name], group.provided

    async def _increase(self, order: Increase) -> None:
        (actuator, group), pending = self._actuator(order.group), self._cluster.pending
        wanted = [each.offering for each in order.nodes if not each.pods or any(key in pending for key in each.pods)]
        if not wanted:
            return
        try:
            await actuator.increase(group, wanted)
        except ApiError as error:
            if not (error.transient or error.status in (401, 409)):
                self._resized(group.name, group.target_size, f"more replicas were refused: {error}", datetime.now(UTC))
            raise
        self._report_resize(group, len(wanted), order.why)

    async def _start_replacement(self, order: StartReplacement) -> None:
        """The annotation comes first: after a kill, a node that was requested without it would be removed again."""
        if await self._owner.mark_replacing(order.node.name, order.record) and self._context.may_act():
            await self._increase(order.increase)
            self._record_event(order.node, "Replacing", "It is drained once a cheaper node is ready.")

    async def _end_replacement(self, order: EndReplacement) -> None:
        if await self._owner.unmark_replacing(order.node.name):
            self._record_event(order.node, "ReplacementGivenUp", f"It stays: {order.why}.", warning=True)

    async def _delete(self, order: DeleteNodes) -> None:
        for node in order.nodes:
            if not await confirm_finished(self._client, self._drain(node)):
                return
        self._being_deleted = {*(self._being_deleted or ()), *order.nodes}
        actuator, group = self._actuator(order.group)
        await actuator.delete_nodes(group, order.instances)
        self._report_resize(group, -len(order.instances), order.why)

    async def _cancel_requests(self, order: CancelRequests) -> None:
        actuator, group = self._actuator(order.group)
        await actuator.cancel_requests(group, order.instances, order.uncreated)
        self._report_resize(group, -len(order.instances) - order.uncreated, order.why)

    async def _cancel_deletion(self, order: CancelDeletion) -> None:
        actuator, group = self._actuator(order.group)
        await actuator.cancel_deletion(group, order.instance)

    def _drain(self, node: str) -> Drain:
        """The node's drain on the informer cache as it is now, not as it was when the orders were decided."""
        self.simulator.now = datetime.now(UTC)
        return drain_of(self.simulator, node)

    def _report_resize(self, group: ProvidedGroup, change: int, why: str) -> None:
        self._resized(group.name, group.target_size, None, datetime.now(UTC))
        _series.add(labels := (group.name, "added" if change > 0 else "removed"))
        _NODES.labels(*labels).inc(abs(change))
        message = f"{group.ref}: {group.target_size} to {group.target_size + change} replicas. {why}"
        self._record_event(self._groups.get(group.name), "ScaledUp" if change > 0 else "ScaledDown", message)

    async def _cordon(self, node: Node) -> None:
        if await self._owner.cordon(node.name):
            self._record_event(node, "Draining", "It is not needed: its pods fit on the nodes that stay.")

    async def _uncordon(self, order: Uncordon) -> None:
        await self._owner.release(order.node.name)
        self._record_event(order.node, "DrainGivenUp", f"It takes pods again: {order.why}.")

    async def _release(self, pod: Pod, released: Pod) -> None:
        try:
            if self._drain(pod.node_name).still_may_evict(pod):
                await release_pod(self._client, pod, released)
                self._record_event(pod, "StartingReplacement", "It is evicted once its replacement is ready.")
        except ApiError as error:
            if error.status not in (404, 409):  # it has changed, perhaps by the last step's write
                raise

    async def _give_back(self, pod: Pod, why: str) -> None:
        await give_back(self._client, pod)
        self._record_event(pod, "GivenBack", f"It is back in its ReplicaSet: {why}.")

    async def _evict(self, pod: Pod) -> None:
        async with self._evicting:
            try:
                if self._context.may_act() and self._drain(pod.node_name).still_may_evict(pod):
                    await evict(self._client, pod)
            except ApiError as error:
                if error.status not in (404, 409, 429):  # it is gone, or its PodDisruptionBudget allows no eviction now
                    raise

    def _record_event(self, about: KubeObject | None, reason: str, message: str, warning: bool = False) -> None:
        _log.info(reason, object=about and about.ref, message=message)
        if about:
            self._context.events.record(about, reason, message, warning)
