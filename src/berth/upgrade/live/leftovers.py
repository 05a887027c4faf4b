"""Clears the marks of an upgrade that is not running, for `berth upgrade abort` and `berth cleanup`."""

import asyncio
import platform
from collections.abc import Awaitable, Callable
from functools import partial

from berth.errors import ClusterError
from berth.kube.objects.node import Node
from berth.kube.read.decode import decode_object
from berth.runtime.client.api import ApiClient
from berth.runtime.client.paths import api_path, collection_path
from berth.runtime.informer.watch import list_all
from berth.runtime.node_ownership import UPDATE_BEGUN
from berth.upgrade.live.claims import await_end, lease_of
from berth.upgrade.live.owner import EXEC_RUNNING, UpgradeId, UpgradeOwner, claimant, upgrades_on
from berth.upgrade.live.record import Record, object_name
from berth.upgrade.live.updaters.detached import DetachedCommand
from berth.upgrade.state import RolloutState

_LEASE_SECONDS = 30


async def marked_nodes(client: ApiClient, name: str) -> list[Node]:
    items, _ = await list_all(client, collection_path(Node))
    return [node for node in (decode_object(Node, item) for item in items) if name in upgrades_on(node)]


async def namespaces_of(client: ApiClient, name: str, marked: list[Node]) -> set[str]:
    """The namespaces in which an upgrade of this name may be running. Berth 0.1 did not record that on its nodes."""
    claims = [claim for claim in map(claimant, marked) if claim and claim.name == name]
    found = {claim.namespace for claim in claims}
    if len(claims) < len(marked):
        path = api_path("coordination.k8s.io/v1", "Lease")
        leases = await client.get(path, fieldSelector=f"metadata.name={object_name(name)}")
        found |= {lease["metadata"]["namespace"] for lease in leases["items"]}
    return found


def running_command(node: Node) -> DetachedCommand | None:
    """The node's `--exec` command, if it is running on this machine."""
    command = DetachedCommand(node.name, node.metadata.uid)
    return command if command.is_running() else None


def command_host(node: Node) -> str | None:
    """The host on which another machine or account started the node's `--exec` command, if it was not seen to end."""
    host = node.metadata.annotations.get(EXEC_RUNNING, "").partition("@")[2]
    is_known = host == platform.node() and DetachedCommand(node.name, node.metadata.uid).was_started_here()
    return host if host and not is_known else None


async def clear_marks(
    client: ApiClient, upgrade: UpgradeId, nodes: list[Node], state: RolloutState | None
) -> list[str]:
    """Clears the nodes, and returns those that it leaves cordoned. The caller holds the upgrade's Lease."""
    owner = UpgradeOwner(client, upgrade)

    def may_have_begun(node: Node) -> bool:
        if state is None or node.name not in state.targets:
            # Berth 0.1, which made no claims, recorded it only in the ConfigMap.
            return UPDATE_BEGUN in node.metadata.annotations or claimant(node) != upgrade
        entry = state.in_progress.get(node.name)
        return bool(entry and entry.update) or (state.updater == "drain" and node.name in state.updated)

    kept = {node.name for node in nodes if owner.owns(node) and node.spec.unschedulable and may_have_begun(node)}
    await asyncio.gather(*(owner.clear(node.name, keep_cordon=node.name in kept) for node in nodes))
    return sorted(kept)


async def clear_if_ended(client: ApiClient, name: str, marked: list[Node]) -> dict[str, list[str]]:
    """Clears an upgrade's marks, and says what became of its nodes. Raises ClusterError if it is, or may be, alive."""
    upgrades = [UpgradeId(namespace, name) for namespace in sorted(await namespaces_of(client, name, marked))]
    leases = [lease_of(client, each) for each in upgrades]
    await asyncio.gather(*map(await_end, upgrades, leases))

    async def clear() -> dict[str, list[str]]:
        to_take_leases.reschedule(None)
        nodes = await marked_nodes(client, name)
        busy = {node.name for node in nodes if running_command(node)}
        by_upgrade: dict[UpgradeId, list[Node]] = {}
        for node in (node for node in nodes if node.name not in busy):
            claim, only = claimant(node), upgrades[0] if len(upgrades) == 1 else UpgradeId("", name)
            by_upgrade.setdefault(claim if claim and claim in upgrades else only, []).append(node)
        kept = []
        for upgrade, own in by_upgrade.items():
            state = await Record(client, *upgrade).read() if upgrade.namespace else None
            kept += await clear_marks(client, upgrade, own, state)
        cleared = sorted({node.name for node in nodes} - busy)
        elsewhere = sorted(node.name for node in nodes if node.name not in busy and command_host(node))
        return {
            "cleared": cleared,
            "left_cordoned": kept,
            "command_still_running": sorted(busy),
            "command_may_run_elsewhere": elsewhere,
        }

    work: Callable[[], Awaitable[dict[str, list[str]]]] = clear
    for lease in leases:
        if await client.read(lease.path):  # it may be gone with its namespace, where no new one can be made
            work = partial(lease.while_held, work)
    try:
        async with asyncio.timeout(_LEASE_SECONDS) as to_take_leases:
            return await work()
    except TimeoutError:
        raise ClusterError(f"The Lease of upgrade {name} could not be taken.") from None
