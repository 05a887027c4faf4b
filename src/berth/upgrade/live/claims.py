"""Keeps two upgrades off the same nodes, whatever their pool labels and namespaces."""

import asyncio
from collections.abc import Collection, Iterable
from functools import partial

from berth.disruption.policy import Fate
from berth.errors import ClusterError
from berth.kube.objects.node import Node
from berth.reason import some_of
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.lease import Lease
from berth.runtime.node_ownership import UPDATE_BEGUN
from berth.upgrade.live.owner import UpgradeId, UpgradeOwner, claimant, upgrades_on
from berth.upgrade.live.record import object_name
from berth.upgrade.live.retry import persist
from berth.upgrade.state import NodeInProgress, Phase, RolloutState, UpdateRecord


def other_upgrades(own: UpgradeId, nodes: Iterable[Node], targets: Collection[str]) -> set[UpgradeId]:
    """Those with marks on the targets, and those of the same name anywhere, whose cordons would pass for its own."""
    found = set()
    for node in nodes:
        claim = claimant(node)
        for name in upgrades_on(node):
            if node.name in targets or name == own.name:
                # Berth 0.1 did not record its namespace.
                found.add(claim if claim and claim.name == name else UpgradeId(own.namespace, name))
    return found - {own}


def lease_of(client: ApiClient, upgrade: UpgradeId) -> Lease:
    return Lease(client, upgrade.namespace, object_name(upgrade.name))


async def await_end(upgrade: UpgradeId, lease: Lease) -> None:
    """Waits for the Lease of a run that was killed to expire. Raises ClusterError if the run is, or may be, alive."""
    which = f"Upgrade {upgrade.name} in namespace {upgrade.namespace}"
    try:
        await lease.await_vacancy()
    except ApiError as error:
        raise ClusterError(f"{which} has marks on nodes, and its Lease cannot be read: {error}") from None
    except ClusterError as error:
        raise ClusterError(f"{which} is at work on these nodes, or under this name. {error}") from None


async def inherit_updates(
    client: ApiClient, own: UpgradeId, state: RolloutState, nodes: Collection[Node], fate: Fate
) -> None:
    """Gives a new state the updates that began under a ConfigMap since deleted, so that no such node is uncordoned.

    The nodes that the new state does not cover lose their taints, which nothing else would remove.
    """
    owner = UpgradeOwner(client, own)
    outside = [node.name for node in nodes if claimant(node) == own and node.name not in state.targets]
    await persist(lambda: owner.soft_taint(outside, away=False))
    for node in nodes:
        if owner.owns(node) and node.spec.unschedulable and UPDATE_BEGUN in node.metadata.annotations:
            if node.name in state.targets:
                state.in_progress[node.name] = NodeInProgress("", fate, Phase.CORDONING, update=UpdateRecord())
            else:
                await persist(partial(owner.release, node.name, keep_cordon=True))


async def claim_nodes(
    client: ApiClient, own: UpgradeId, state: RolloutState, nodes: list[Node], ended: dict[UpgradeId, Lease]
) -> None:
    """Claims the nodes that are still to be updated. Of two runs that start together, at least one stops here."""
    owner, done = UpgradeOwner(client, own), set(state.updated)
    left = [node for node in nodes if node.name not in done and node.metadata.uid == state.targets.get(node.name)]
    if taken := await persist(lambda: owner.claim([node.name for node in left], ended)):
        await persist(lambda: owner.soft_taint([node.name for node in left if claimant(node) != own], away=False))
        raise ClusterError(f"Upgrade {min(taken.values())} has just started on {some_of(sorted(taken))}.")
    for other, lease in ended.items():  # it may have been continued since it was found to have ended
        await await_end(other, lease)
    begun = [node.name for node in left if (entry := state.in_progress.get(node.name)) and entry.update]
    await persist(lambda: asyncio.gather(*map(owner.take_back, begun)))
