"""What `berth upgrade status`, `pause`, `resume` and `abort` do."""

import time

from berth.config.target import Target
from berth.runtime.client.api import ApiClient
from berth.runtime.client.credentials import find_context
from berth.runtime.lease import Lease
from berth.runtime.node_ownership import NodeOwner
from berth.upgrade.live.record import Record
from berth.upgrade.result import Blocked, RunReport
from berth.upgrade.state import ABORT, RUN, RUNNING, Phase, unfinished_update


async def control_upgrade(target: Target, namespace: str | None, name: str, word: str | None) -> RunReport:
    """Writes the control word, if one is given, and reports on the upgrade."""
    async with ApiClient(find_context(target)) as client:
        record = Record(client, namespace or client.context.namespace, name)
        await record.require()
        if word:
            await record.set_control(word)
        if word == ABORT:
            # A live run cleans up and releases its Lease. For a dead one, that is done here.
            await Lease(client, record.namespace, record.object_name).while_held(lambda: _clean_up(client, record))
        state = await record.require()
        if state.phase == RUNNING and state.control not in (RUN, ABORT):
            state.phase = "paused"
        return state.report(name, time.time())


async def _clean_up(client: ApiClient, record: Record) -> None:
    """Releases every node but those whose update failed, or may have begun."""
    state = await record.require()
    if state.phase != RUNNING:
        return
    owner, retired = NodeOwner.of_upgrade(client, record.name), state.updated if state.updater == "drain" else ()
    state.in_progress = {name: entry for name, entry in state.in_progress.items() if entry.update or entry.failure}
    await owner.soft_taint(state.targets, away=False)
    for node in state.targets.keys() - state.in_progress.keys():
        await owner.release(node, keep_cordon=node in retired)
    unfinished = (name for name, entry in state.in_progress.items() if entry.phase not in (Phase.FAILED, Phase.RETRY))
    state.blocked = [Blocked(name, [unfinished_update(name)]) for name in unfinished]
    state.phase, state.ended_after = "aborted", time.time() - state.started_at
    await record.save(state)
