"""Carries out a rollout's instructions on the live cluster, and tells it what came of them."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime

from berth.kube.duration import format_duration
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.reason import Reason
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.eviction import evict, lacks_right_to_evict
from berth.runtime.informer.cache import InformerCache
from berth.runtime.node_ownership import NodeOwner
from berth.upgrade.instructions import Cordon, Evict, Instruction, RollBack, SoftTaint, Update
from berth.upgrade.live.node_update import NodeUpdates, NotEmptyError
from berth.upgrade.live.options import RunOptions
from berth.upgrade.live.record import ABORT, PAUSE, RUN, Record, State
from berth.upgrade.live.retry import persist
from berth.upgrade.live.updaters.updater import UpdateFailedError, Updater
from berth.upgrade.not_updated import leftovers
from berth.upgrade.result import Blocked
from berth.upgrade.rollout import Rollout
from berth.upgrade.state import Phase

_TICK_SECONDS = 0.2
_CONTROL_SECONDS = 1
_QUIET_SECONDS = 3  # for controllers and watches to show the effects of the last thing done
_RETRY_SECONDS = 30


class Driver:
    def __init__(
        self,
        client: ApiClient,
        cache: InformerCache,
        rollout: Rollout,
        updater: Updater,
        record: Record,
        state: State,
        options: RunOptions,
    ) -> None:
        self._client, self._cache, self._rollout, self._options = client, cache, rollout, options
        self._record, self._state = record, state
        self._owner = NodeOwner.of_upgrade(client, options.name)
        self._updates = NodeUpdates(client, cache, self._owner, updater, state, self._save)
        self._saving = asyncio.Lock()
        self._control = RUN
        self._to_retry: list[str] = []  # failed under an earlier process
        self._failed: list[Blocked] = []
        self._last_busy = time.monotonic()

    async def run(self, holds_leases: Callable[[], bool], say: Callable[[str], None]) -> None:
        rollout, self._say = self._rollout, say
        self._cache.assumptions.listeners.append(lambda old, new: rollout.notice(old, new, time.monotonic()))
        self._control = (await self._record.require())[1]
        async with asyncio.TaskGroup() as self._tasks:
            await self._resume()
            watcher = self._tasks.create_task(self._follow_control())
            while not self._is_over():
                await self._cache.current.wait()
                if holds_leases():
                    await self._step()
                await asyncio.sleep(_TICK_SECONDS)
            watcher.cancel()
        await self._wind_up()

    async def _resume(self) -> None:
        """The nodes themselves say which are held, so a crash between any two writes loses none."""
        rollout, state, cluster, now = self._rollout, self._state, self._cache.cluster, time.monotonic()
        state.phase, state.ended_at, state.blocked = "running", None, []
        rollout.state.updated += state.updated
        for pod in cluster.all(Pod).values():
            if not pod.ready and pod.created.timestamp() >= state.started_at - 1:
                rollout.notice(None, pod, now)
        nodes = cluster.all(Node)
        held = {name for name, node in nodes.items() if self._owner.is_held(node)}
        for name in [
            name for name in state.updating if name in nodes and not (name in held and nodes[name].spec.unschedulable)
        ]:
            del state.updating[name]  # it has been put back to work, so it starts over
        self._to_retry = sorted(held & set(state.failed) - state.updating.keys())
        for name in sorted((held | state.updating.keys()) & rollout.state.left.keys() - set(self._to_retry)):
            rollout.adopt(name, name in state.updating, now)
            if name in state.updating:
                self._tasks.create_task(self._update(name))
        for name in held & set(state.updated):
            await self._release_updated(name)
        for name in held & rollout.state.in_progress.keys() - state.updating.keys():
            await self._carry_out(Cordon(name))
        await self._save()

    async def _step(self) -> None:
        rollout, in_progress = self._rollout, self._rollout.state.in_progress
        if self._control == ABORT or self._has_failed():
            draining = [name for name, entry in in_progress.items() if entry.phase is Phase.DRAINING]
            instructions: list[Instruction] = [RollBack(name) for name in draining]
            for name in draining:
                rollout.put_back(name)
        else:
            while self._to_retry and self._most_starts() != 0:
                if (name := self._to_retry.pop()) in rollout.state.left:
                    rollout.adopt(name, False, time.monotonic())
            instructions = rollout.step(time.monotonic(), self._most_starts())
        await asyncio.gather(*map(self._carry_out, instructions))
        if any(isinstance(each, Cordon | RollBack) for each in instructions):
            await self._save()
        if instructions or in_progress or self._most_starts() == 0:
            self._last_busy = time.monotonic()

    async def _carry_out(self, instruction: Instruction) -> None:
        match instruction:
            case SoftTaint(node):
                await persist(lambda: self._owner.soft_taint([node], away=True))
            case Cordon(node):
                if await persist(lambda: self._owner.cordon(node)):
                    self._say(f"{node}: draining")
                else:
                    self._rollout.put_back(node)
            case Evict(pod):
                self._tasks.create_task(self._evict(pod))
            case Update(node):
                self._tasks.create_task(self._update(node))
            case RollBack(node) if node not in self._state.failed:
                self._state.updating.pop(node, None)
                await persist(lambda: self._owner.release(node))
                self._say(f"{node}: uncordoned without an update")

    async def _evict(self, pod: Pod) -> None:
        try:
            await evict(self._client, pod)
        except ApiError as error:
            if error.status == 403 and await lacks_right_to_evict(self._client, pod):  # that never passes
                raise
            self._rollout.eviction_refused(pod, time.monotonic())

    async def _update(self, node: str) -> None:
        rollout, state = self._rollout, self._state
        try:
            successor = await self._updates.update(
                node, rollout.state.in_progress[node].drain, self._options.update_timeout
            )
        except NotEmptyError:
            rollout.not_empty(node)
            if not await persist(lambda: self._owner.cordon(node)):  # it is gone, or another has claimed it
                state.updating.pop(node, None)
                rollout.put_back(node)
            return
        except (UpdateFailedError, ApiError) as error:
            state.updating.pop(node, None)
            state.failed = sorted({*state.failed, node})
            rollout.drop(node)
            fix = "It stays cordoned. Repair it, and run the same command again."
            self._failed.append(
                Blocked(node, [Reason("update-failed", f"its update failed: {error}", f"Node/{node}", fix)])
            )
            self._say(f"{node}: failed: {error}")
            await self._save()
            return
        state.failed = [name for name in state.failed if name != node]
        del state.updating[node]
        state.updated.append(node)
        if len(state.updated) == self._options.canaries:
            state.soak_until = time.time() + self._options.soak
        await self._save()
        await self._release_updated(node)
        rollout.updated(node, successor)
        self._say(f"{node}: updated; {len(state.updated)} of {len(state.targets)}, about {self._estimate()} left")

    async def _release_updated(self, node: str) -> None:
        await persist(lambda: self._owner.soft_taint([node], away=False))
        await persist(lambda: self._owner.release(node, keep_cordon=self._rollout.settings.retire))

    def _most_starts(self) -> int | None:
        options, state = self._options, self._state
        if self._control == PAUSE or (options.window and not options.window.is_open(datetime.now(UTC))):
            return 0
        if len(state.updated) < options.canaries:
            started = {*state.updated, *self._rollout.state.in_progress}
            return max(options.canaries - len(started) - len(self._failed), 0)
        if state.soak_until is not None:
            if time.time() < state.soak_until:
                return 0
            self._judge_canaries()
        return 0 if self._has_failed() else None

    def _judge_canaries(self) -> None:
        canaries = filter(None, (self._cache.cluster.get(Node, name) for name in self._state.updated))
        sick = [node for node in canaries if node.condition("Ready") != "True"]
        for node in sick if not self._failed else ():
            reason = Reason("canary-failed", "it is not ready at the end of the soak", node.ref, "Repair it.")
            self._failed.append(Blocked(node.name, [reason]))
        if not sick:
            self._state.soak_until = None

    def _has_failed(self) -> bool:
        """One failure among the canaries is enough."""
        on_trial = len(self._state.updated) < self._options.canaries or self._state.soak_until is not None
        return len(self._failed) >= (1 if on_trial else self._options.most_failures)

    def _is_over(self) -> bool:
        rollout, state = self._rollout, self._rollout.state
        if state.in_progress:
            return False
        if self._control == ABORT or self._has_failed() or not state.left:
            return True
        idle = time.monotonic() - self._last_busy
        if self._options.wait and idle > _RETRY_SECONDS:
            rollout.try_all_again()
            self._last_busy = time.monotonic()
        if self._options.wait or idle < _QUIET_SECONDS or not self._cache.current.is_set():
            return False
        return idle > rollout.settings.times.drain_timeout or not rollout.simulator.awaits_replacements(state.left)

    async def _wind_up(self) -> None:
        state, nodes = self._state, self._cache.cluster.all(Node)
        await persist(
            lambda: self._owner.soft_taint(state.targets.keys() & nodes.keys() - set(state.updated), away=False)
        )
        stopped = "aborted" if self._control == ABORT else "failed" if self._has_failed() else None
        state.blocked = self._failed + ([] if stopped else leftovers(self._rollout))
        state.phase, state.ended_at = stopped or ("incomplete" if state.blocked else "complete"), time.time()
        await self._save()

    async def _follow_control(self) -> None:
        while True:
            await asyncio.sleep(_CONTROL_SECONDS)
            if (control := (await persist(self._record.require))[1]) != self._control:
                self._control = control
                self._say({RUN: "Resumed.", PAUSE: "Paused: nodes in flight will finish."}.get(control, "Aborting."))

    async def _save(self) -> None:
        async with self._saving:
            self._state.draining = sorted(
                self._rollout.state.in_progress.keys() - self._state.updating.keys() - set(self._state.updated)
            )
            await persist(lambda: self._record.save(self._state))

    def _estimate(self) -> str:
        """The plan's pace at first, and then the run's own."""
        state, done = self._state, len(self._state.updated)
        if state.planned_seconds and done * 4 < len(state.targets):
            return format_duration(state.planned_seconds * (1 - done / len(state.targets)))
        return format_duration((time.time() - state.started_at) / done * (len(state.targets) - done))
