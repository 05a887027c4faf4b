"""Takes one drained node through its update, until it can take pods again."""

import asyncio
from collections.abc import Awaitable, Callable

from berth.disruption.drain import Drain
from berth.kube.decode import decode_object
from berth.kube.node import Node
from berth.kube.pod import Pod
from berth.kube.storage import CSINode, VolumeAttachment
from berth.live.client import ApiClient, ApiError
from berth.live.mirror import Mirror
from berth.live.node_edits import node_path
from berth.live.paths import collection_path
from berth.live.upgrade.holds import Holds
from berth.live.upgrade.patience import poll
from berth.live.upgrade.record import State, Updating
from berth.live.upgrade.updaters.updater import UpdateFailedError, Updater
from berth.live.watch import list_all


class NotEmptyError(Exception):
    pass


class NodeUpdates:
    def __init__(
        self,
        client: ApiClient,
        mirror: Mirror,
        holds: Holds,
        updater: Updater,
        state: State,
        save: Callable[[], Awaitable[None]],
    ) -> None:
        self._client, self._cluster, self._holds = client, mirror.cluster, holds
        self._updater, self._state, self._save = updater, state, save

    async def _is_empty(self, drain: Drain) -> bool:
        """Asks the API server itself: a binding may have been on its way when the node was cordoned."""
        items, _ = await list_all(self._client, collection_path(Pod), {"fieldSelector": f"spec.nodeName={drain.node}"})
        pods = (decode_object(Pod, item) for item in items)
        return not any(isinstance(pod, Pod) and not pod.finished and drain.awaits(pod) for pod in pods)

    async def update(self, node: str, drain: Drain | None, timeout: float) -> str | None:
        """Returns the node that now takes pods. No drain is a node that is gone already. Raises either error."""
        waiting_for = "its volumes to detach"
        try:
            async with asyncio.timeout(timeout):
                if drain:
                    await poll(lambda: self._may_begin(drain))
                if node not in self._state.updating:
                    mark, info = await self._updater.mark(node), self._cluster.nodes.infos.get(node)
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
        detached = self._is_detached(drain.node)
        if not (await self._holds.cordon(drain.node) and await self._is_empty(drain)):
            raise NotEmptyError
        return detached

    def _is_detached(self, node: str) -> bool:
        """But for the volumes of pods that stay."""
        cluster = self._cluster
        if (info := cluster.nodes.infos.get(node)) is None or not info.attachments:
            return True
        attached = (found for found in cluster.all(VolumeAttachment).values() if found.spec.node_name == node)
        return all(cluster.slots.mounted.holds(cluster.volumes.attachment_id(found), info.row) for found in attached)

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
        listed = reported.limits.keys() if isinstance(reported, CSINode) else set()
        return isinstance(found, Node) and found.condition("Ready") == "True" and listed >= set(drivers)
