"""Checks an empty node against the API server, updates it, and waits until it or its successor can take pods."""

import asyncio
from collections.abc import Awaitable, Callable

from berth.disruption.drain import Drain
from berth.kube.objects.node import Node
from berth.kube.objects.storage import CSINode
from berth.kube.read.decode import decode_object
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import collection_path
from berth.runtime.eviction import confirm_finished
from berth.runtime.node_edits import node_path
from berth.upgrade import events
from berth.upgrade.instructions import Update
from berth.upgrade.live.retry import persist, poll
from berth.upgrade.live.updaters.updater import UpdateFailedError, Updater
from berth.upgrade.state import RolloutState


class NodeUpdates:
    """Each method ends by giving `answer` the event that answers its instruction."""

    def __init__(
        self,
        client: ApiClient,
        updater: Updater,
        state: RolloutState,
        now: Callable[[], float],
        answer: Callable[[events.Event], None],
    ) -> None:
        self._client, self._updater, self._now, self._answer = client, updater, now, answer
        stored = (entry.update.successor for entry in state.in_progress.values() if entry.update and not entry.failure)
        updater.exclude_successors({*state.successors.values(), *filter(None, stored)})

    async def check(self, drain: Drain, needs_mark: bool, read_control: Callable[[], Awaitable[None]]) -> None:
        """The control word is read last, so that no update begins after an abort."""
        node = drain.node
        try:
            mark = await persist(lambda: self._updater.mark(node)) if needs_mark else ""
            is_finished = await persist(lambda: confirm_finished(self._client, drain))
        except ApiError as error:
            is_gone = error.status == 404 and await persist(lambda: self._client.read(node_path(node))) is None
            failed = events.UpdateFailed(self._now(), node, str(error))
            self._answer(events.CheckFailed(self._now(), node) if is_gone else failed)
            return
        await read_control()
        info = drain.simulator.cluster.nodes.infos.get(node)
        checked = events.Checked(self._now(), node, mark, tuple(sorted((info and info.attach_limits) or ())))
        self._answer(checked if is_finished else events.CheckFailed(self._now(), node))

    async def update(self, update: Update) -> None:
        node, successor, waiting_for = update.node, update.successor, "the update"
        try:
            async with asyncio.timeout(update.timeout):
                if successor is None and (successor := await self._updater.update(node, update.mark)):
                    self._answer(events.SuccessorFound(self._now(), node, successor))
                if name := successor:
                    waiting_for = f"node {name} to be ready and to list its CSI drivers"
                    await poll(lambda: self._is_back(name, update.drivers))
        except TimeoutError:
            cause = f"it timed out waiting for {waiting_for}"
        except (UpdateFailedError, ApiError) as error:
            cause = str(error)
        else:
            self._answer(events.Updated(self._now(), node))
            return
        self._answer(events.UpdateFailed(self._now(), node, cause))

    async def _is_back(self, node: str, drivers: tuple[str, ...]) -> bool:
        """Asks the API server, since the informer cache may still show the node as it was before it went down."""
        stored = await self._client.read(node_path(node))
        if stored is None or decode_object(Node, stored).condition("Ready") != "True":
            return False
        reported = await self._client.read(f"{collection_path(CSINode)}/{node}") if drivers else None
        return set(drivers) <= (decode_object(CSINode, reported).limits.keys() if reported else set())
