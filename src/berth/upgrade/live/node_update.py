"""Checks an empty node against the API server, updates it, and waits until it or its successor can take pods."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from berth.cluster.devices.local_slices import slices_like
from berth.disruption.drain import Drain
from berth.kube.objects.node import Node
from berth.kube.read.decode import decode_object
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.eviction import confirm_finished
from berth.runtime.node_edits import node_path
from berth.upgrade import events
from berth.upgrade.instructions import Update
from berth.upgrade.live.drivers_back import awaited_devices, missing_drivers, note_before_update
from berth.upgrade.live.owner import UpgradeOwner
from berth.upgrade.live.retry import persist, poll
from berth.upgrade.live.updaters.updater import UpdateFailedError, Updater
from berth.upgrade.state import RolloutState


class NodeUpdates:
    """Each method ends by giving `answer` the event that answers its instruction."""

    def __init__(
        self,
        client: ApiClient,
        updater: Updater,
        owner: UpgradeOwner,
        state: RolloutState,
        now: Callable[[], float],
        answer: Callable[[events.Event], None],
    ) -> None:
        self._client, self._updater, self._now, self._answer = client, updater, now, answer
        self._owner = owner
        stored = (entry.update.successor for entry in state.in_progress.values() if entry.update and not entry.failure)
        updater.exclude_successors({*state.successors.values(), *filter(None, stored)})

    async def check(self, drain: Drain, needs_mark: bool, read_control: Callable[[], Awaitable[None]]) -> None:
        """The control word is read last, so that no update begins after an abort."""
        node = drain.node
        try:
            mark = await persist(lambda: self._updater.mark(node)) if needs_mark else ""
            note = await persist(lambda: note_before_update(self._client, node))
            is_finished = await persist(lambda: confirm_finished(self._client, drain))
            is_finished = is_finished and await persist(lambda: self._owner.note_update(node, note, needs_mark))
        except ApiError as error:
            is_gone = error.status == 404 and await persist(lambda: self._client.read(node_path(node))) is None
            failed = events.UpdateFailed(self._now(), node, str(error))
            self._answer(events.CheckFailed(self._now(), node) if is_gone else failed)
            return
        await read_control()
        cluster = drain.simulator.cluster
        drivers = tuple(sorted((info.attach_limits or ()) if (info := cluster.nodes.infos.get(node)) else ()))
        checked = events.Checked(self._now(), node, mark, drivers, tuple(slices_like(cluster, [node])))
        self._answer(checked if is_finished else events.CheckFailed(self._now(), node))

    async def update(self, update: Update, drain: Drain) -> None:
        node, successor, waiting_for = update.node, update.successor, None

        async def confirm() -> None:
            if not await confirm_finished(self._client, drain) and await self._client.read(node_path(node)):
                raise UpdateFailedError(
                    "at the last moment it was uncordoned or got a pod or data, so nothing was changed"
                )

        async def is_back(name: str) -> bool:
            nonlocal waiting_for
            waiting_for = await self._awaited(name, update.drivers)
            if update.dra_drivers and not waiting_for:
                waiting_for = awaited_devices(drain.simulator.cluster, name, update.dra_drivers)
            return waiting_for is None

        try:
            async with asyncio.timeout(update.timeout):
                if successor is None and (successor := await self._updater.update(node, update.mark, confirm)):
                    self._answer(events.SuccessorFound(self._now(), node, successor))
                if successor:
                    waiting_for = f"node {successor} to be ready"
                    await poll(partial(is_back, successor))
        except TimeoutError:
            cause = f"it timed out waiting for {waiting_for or self._updater.timed_out(node)}"
        except UpdateFailedError as error:
            cause = str(error)
        except ApiError as error:
            is_gone = error.status == 404 and not self._updater.replaces and await self._is_gone(node)
            cause = f"node {node} was deleted during its update" if is_gone else str(error)
        else:
            self._answer(events.Updated(self._now(), node))
            return
        self._answer(events.UpdateFailed(self._now(), node, cause))

    async def _is_gone(self, node: str) -> bool:
        try:
            return await self._client.read(node_path(node)) is None
        except ApiError:
            return False

    async def _awaited(self, node: str, drivers: tuple[str, ...]) -> str | None:
        """What keeps the node from taking pods. The informer cache may still show it as it was before it went down."""
        if (stored := await self._client.read(node_path(node))) is None:
            return f"node {node}, which no longer exists, to register again"
        if decode_object(Node, stored).condition("Ready") != "True":
            return f"node {node} to be ready"
        missing = await missing_drivers(self._client, msgspec.json.decode(stored), drivers)
        return f"these CSI drivers to be back on node {node}: {', '.join(missing)}" if missing else None
