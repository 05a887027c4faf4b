import asyncio

import pytest

from berth.limits.live.agent import removal
from tests.runtime.scripted import events, refusal, script, serving

DAEMON_SET = {"metadata": {}, "spec": {"template": {"spec": {"serviceAccountName": "agent"}}}}


@pytest.mark.parametrize(
    ("seen", "removed"),
    [(["ADDED"], False), (["DELETED"], True), (["DELETED", "ERROR"], True), (["DELETED", "ADDED"], False)],
)
def test_an_agent_without_rights_is_being_removed_only_if_its_account_is_gone(monkeypatch, seen, removed):
    monkeypatch.setattr(removal, "_ANSWER_SECONDS", 0.1)
    watched = asyncio.Event()
    monkeypatch.setattr(removal, "backoff", lambda _: watched.set() or 3600)

    async def run():
        async with serving(script(DAEMON_SET, events(*((kind, {}) for kind in seen)), refusal(403))[0]) as client:
            found = removal.Removal(client, "node", "berth-system", "agent")
            watching = asyncio.create_task(found.watch())
            await watched.wait()
            watching.cancel()
            return await found.has_happened()

    assert asyncio.run(run()) == removed
