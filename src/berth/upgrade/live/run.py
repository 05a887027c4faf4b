"""One `berth upgrade run`, from its checks and Leases to its report."""

import asyncio
import contextlib
import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from berth.cluster.state import Cluster
from berth.errors import InputError
from berth.kube.objects.kinds import CUSTOM_KINDS, KINDS, MACHINE_KINDS
from berth.kube.objects.node import Node
from berth.reason import some_of
from berth.runtime.client.access import check_reads
from berth.runtime.client.api import ApiClient
from berth.runtime.client.credentials import find_context
from berth.runtime.informer.cache import InformerCache
from berth.runtime.lease import Lease
from berth.upgrade.live.driver import Driver
from berth.upgrade.live.options import RunOptions
from berth.upgrade.live.record import ABORT, Record, State
from berth.upgrade.live.updaters.command import CommandUpdater
from berth.upgrade.live.updaters.drain_only import DrainOnlyUpdater
from berth.upgrade.live.updaters.machines import MachineUpdater
from berth.upgrade.live.updaters.mco import MachineConfigUpdater
from berth.upgrade.live.updaters.updater import Updater
from berth.upgrade.pools import Pool, find_pools
from berth.upgrade.result import RunReport
from berth.upgrade.rollout import Rollout
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.catalog import STRATEGIES

_STRATEGY_FIELDS = {
    "cluster-api": "its rollout strategy",
    "hypershift": "the NodePool's spec.management.replace.strategy",
}

Approve = Callable[[str, Settings, State | None], tuple[float | None, str]]
"""Shown the context, and the state if the run resumes. Returns the planned seconds and the profile, or raises."""


async def run_upgrade(
    listed: Cluster,
    settings: Settings,
    options: RunOptions,
    approve: Approve,
    say: Callable[[str], None],
) -> RunReport:
    """`listed` is the cluster as it was read a moment ago. Nothing is written before `approve` returns."""
    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(ApiClient(find_context(options.target)))
        record = Record(client, options.namespace or client.context.namespace, options.name)
        earlier = await _earlier_state(record, options)
        watched = [
            kind for kind in KINDS if kind not in MACHINE_KINDS and (kind not in CUSTOM_KINDS or listed.all(kind))
        ]
        await check_reads(client, "upgrade", watched, tolerant=True)
        pools = find_pools(listed, settings)
        updater = await _updater(stack, client, options, {node: pool.name for pool in pools for node in pool.members})
        nodes = [listed.all(Node)[name] for pool in pools for name in pool.targets]
        if earlier:
            left = _still_to_start(earlier, listed)
            if outside := sorted({node.name for node in left} - {node.name for node in nodes}):
                fix = "Give the flags that it began with, or choose another name."
                raise InputError(f"Upgrade {options.name} also covers {some_of(outside)}. {fix}")
            await updater.needing_update(left)
            targets = earlier.targets
        else:
            targets = {node.name: node.metadata.uid for node in await updater.needing_update(nodes)}
        settings = replace(settings, replace=updater.replaces or updater.retires, retire=updater.retires)
        planned, profile = approve(client.context.name, replace(settings, only=frozenset(targets)), earlier)
        state = earlier or State(
            updater=options.updater, targets=targets, started_at=time.time(), planned_seconds=planned
        )

        names = [record.object_name, *(_lease_name(pool.name) for pool in pools if targets.keys() & pool.members)]
        leases = [Lease(client, record.namespace, name) for name in names]
        say("Taking the Leases. Those of a run that was killed take 15 s to expire." if earlier else "Starting.")
        await asyncio.gather(*(lease.await_vacancy() for lease in leases))

        async def drive() -> RunReport:
            if found := await record.read():  # an earlier process may have gone on until a moment ago
                current = found[0]
            else:
                await record.create(current := state)
            cache = InformerCache(client, watched)
            for kind in MACHINE_KINDS:  # read once, for the room that an autoscaler could add
                for each in listed.all(kind).values():
                    cache.cluster.upsert(each)
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(cache.run())
                await cache.current.wait()
                rollout = Rollout(
                    cache.cluster, settings, STRATEGIES[profile], _what_is_left(pools, current, cache.cluster)
                )
                driver = Driver(client, cache, rollout, updater, record, current, options)
                try:
                    await driver.run(lambda: all(lease.held for lease in leases), say)
                except BaseException:
                    say("Stopped early. Run the same command to continue, or `berth upgrade abort` to clean up.")
                    raise
                watching.cancel()
            return current.report(options.name)

        work: Callable[[], Awaitable[RunReport]] = drive
        for lease in reversed(leases):
            work = partial(lease.while_held, work)
        return await work()


async def _earlier_state(record: Record, options: RunOptions) -> State | None:
    if (found := await record.read()) is None:
        return None
    state, control = found
    if control == ABORT:
        raise InputError(
            f"Upgrade {options.name} was aborted. Run `berth upgrade resume` first, or choose another name."
        )
    if state.updater != options.updater:
        raise InputError(f"Upgrade {options.name} began with --updater {state.updater}. Choose another name.")
    return state


def _still_to_start(state: State, cluster: Cluster) -> list[Node]:
    """A node that has vanished, or been made anew under the same name, needs no update."""
    nodes = (cluster.get(Node, name) for name in sorted(state.targets.keys() - {*state.updated, *state.updating}))
    return [node for node in nodes if node and node.metadata.uid == state.targets[node.name]]


def _what_is_left(pools: list[Pool], state: State, cluster: Cluster) -> list[Pool]:
    left = {node.name for node in _still_to_start(state, cluster)} | state.updating.keys()
    narrowed = [replace(pool, targets=[name for name in pool.members if name in left]) for pool in pools]
    # A node that is being replaced may be gone already, and its successor not there yet.
    homeless = sorted(left.difference(*(pool.members for pool in pools)))
    max(narrowed, key=lambda pool: len(pool.targets)).targets += homeless
    return narrowed


async def _updater(
    stack: contextlib.AsyncExitStack, client: ApiClient, options: RunOptions, pool_of: dict[str, str]
) -> Updater:
    if options.command:
        return CommandUpdater(client, options.command, options.reboots)
    if options.updater == "drain":
        return DrainOnlyUpdater()
    if options.updater == "mco":
        return MachineConfigUpdater(client, pool_of)
    management = await stack.enter_async_context(ApiClient(find_context(options.management)))
    return MachineUpdater(client, management, _STRATEGY_FIELDS[options.updater])


def _lease_name(pool: str) -> str:
    """A label's value may hold what an object's name may not."""
    return f"berth-pool-{re.sub('[^a-z0-9]', '-', pool.lower())[:63]}-{hashlib.sha256(pool.encode()).hexdigest()[:6]}"
