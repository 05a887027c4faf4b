import asyncio
from contextlib import ExitStack

from berth.scheduler.live.backpressure import Backpressure


def test_events_wait_while_volumes_keep_coming_but_not_for_a_slow_one(monkeypatch):
    monkeypatch.setattr("berth.scheduler.live.backpressure._SECONDS_BETWEEN_VOLUMES", 0.01)

    async def run():
        may_send_events = asyncio.Event()
        may_send_events.set()
        backpressure, (first, second, last) = Backpressure(may_send_events), (ExitStack() for _ in range(3))
        for waiting in (first, second, last):
            waiting.enter_context(backpressure.awaiting_volumes())
        assert may_send_events.is_set()
        first.close()
        assert not may_send_events.is_set()
        await asyncio.wait_for(may_send_events.wait(), 60)
        second.close()
        assert not may_send_events.is_set()
        last.close()
        assert may_send_events.is_set()

    asyncio.run(run())
