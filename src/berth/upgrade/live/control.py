"""`status`, `pause`, `resume` and `abort`."""

import time

from berth.config.target import Target
from berth.reason import Reason
from berth.runtime.client.api import ApiClient
from berth.runtime.client.credentials import find_context
from berth.runtime.lease import Lease
from berth.runtime.node_ownership import NodeOwner
from berth.upgrade.live.record import ABORT, PAUSE, Record
from berth.upgrade.result import Blocked, RunReport


async def control_upgrade(target: Target, namespace: str | None, name: str, word: str | None) -> RunReport:
    async with ApiClient(find_context(target)) as client:
        record = Record(client, namespace or client.context.namespace, name)
        await record.require()
        if word:
            await record.set_control(word)
        if word == ABORT:
            # A live run cleans up and lets go. For a dead one, that is done here.
            await Lease(client, record.namespace, record.object_name).while_held(lambda: _clean_up(client, record))
        state, control = await record.require()
        if state.phase == "running" and control == PAUSE:
            state.phase = "paused"
        return state.report(name)


async def _clean_up(client: ApiClient, record: Record) -> None:
    state, _ = await record.require()
    if state.phase != "running":
        return
    owner, retired = NodeOwner.of_upgrade(client, record.name), state.updated if state.updater == "drain" else ()
    await owner.soft_taint(state.targets, away=False)
    for node in state.targets.keys() - {*state.updating, *state.failed, *retired}:
        await owner.release(node)
    fix = "It stays cordoned. Check on it, and uncordon it."
    message = "its update had begun when the run died"
    state.blocked = [
        Blocked(node, [Reason("update-unfinished", message, f"Node/{node}", fix)]) for node in state.updating
    ]
    state.phase, state.ended_at, state.draining = "aborted", time.time(), []
    await record.save(state)
