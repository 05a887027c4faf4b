"""Takes one drained node through its update, until it can take pods again."""

import asyncio
from collections.abc import Awaitable, Callable

from berth.disruption.drain import Drain, is_detached
from berth.kube.objects.node import Node
from berth.kube.objects.storage import CSINode
from berth.kube.read.decode import decode_object
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import collection_path
from berth.runtime.eviction import is_empty
from berth.runtime.informer.cache import InformerCache
from berth.runtime.node_edits import node_path
from berth.runtime.node_ownership import NodeOwner
from berth.upgrade.live.record import State, Updating
from berth.upgrade.live.retry import persist, poll
from berth.upgrade.live.updaters.updater import UpdateFailedError, Updater


class NotEmptyError(Exception):
    pass


class NodeUpdates:
    def __init__(
        self,
        client: ApiClient,
        cache: InformerCache,
        owner: NodeOwner,
        updater: Updater,
        state: State,
        save: Callable[[], Awaitable[None]],
    ) -> None:
        self._client, self._cluster, self._owner = client, cache.cluster, owner
        self._updater, self._state, self._save = updater, state, save

    async def update(self, node: str, drain: Drain | None, timeout: float) -> str | None:
        """Returns the node that now takes pods. No drain is a node that is gone already. Raises either error."""
        waiting_for = "its volumes to detach"
        try:
            async with asyncio.timeout(timeout):
                if drain:
                    await poll(lambda: self._may_begin(drain))
                if node not in self._state.updating:
                    mark = await persist(lambda: self._updater.mark(node))
                    info = self._cluster.nodes.infos.get(node)
                    self._state.updating[node] = Updating(mark, sorted((info and info.attach_limits) or ()))
                    await self._save()  # before the point of no return
                before, waiting_for = self._state.updating[node], "the update"
                if successor := await self._updater.update(node, before.mark):
                    waiting_for = f"node {successor} to be ready and to list its CSI drivers"
                    await poll(lambda: self._is_back(successor, before.drivers))
                return successor
        except TimeoutError:
            raise UpdateFailedError(f"it timed out waiting for {waiting_for}") from None

    async def _may_begin(self, drain: Drain) -> bool:
        """Someone may have uncordoned the node since it was drained, so that is checked last too."""
        detached = is_detached(self._cluster, drain.node)
        if not (await self._owner.cordon(drain.node) and await is_empty(self._client, drain)):
            raise NotEmptyError
        return detached

    async def _is_back(self, node: str, drivers: list[str]) -> bool:
        """Read afresh, since the mirror may still show the node as it was before it went down."""
        try:
            found = decode_object(Node, await self._client.request("GET", node_path(node)))
            reported = (
                decode_object(CSINode, await self._client.request("GET", f"{collection_path(CSINode)}/{node}"))
                if drivers
                else None
            )
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        listed = reported.limits.keys() if reported else set()
        return found.condition("Ready") == "True" and listed >= set(drivers)
