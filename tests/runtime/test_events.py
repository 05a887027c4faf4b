import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from prometheus_client import REGISTRY

from berth.runtime import events
from berth.runtime.events import Recorder
from tests.builders import pod, typed
from tests.runtime.scripted import refusal, serving


@asynccontextmanager
async def recording(*refusals):
    """A recorder, and the bodies that the server has accepted."""
    accepted, remaining = [], list(refusals)

    async def handler(request):
        if remaining:
            return refusal(remaining.pop(0))
        accepted.append(await request.json())
        return web.json_response({})

    async with serving(handler) as client:
        recorder = Recorder(client, "test")
        writing = asyncio.create_task(recorder.run())
        yield recorder, accepted
        writing.cancel()


def pods(count):
    return typed(*(pod(f"web-{number}") for number in range(count)))


def lost():
    return REGISTRY.get_sample_value("berth_events_lost_total")


def test_events_wait_while_bindings_go_out_and_then_all_are_written():
    async def run():
        async with recording() as (recorder, accepted):
            recorder.way_is_clear.clear()
            for found in pods(200):
                recorder.record(found, "Scheduled", "done")
            await recorder.flush(timeout=0.1)
            assert accepted == []
            recorder.way_is_clear.set()
            await recorder.flush(timeout=30)
            return {body["involvedObject"]["name"] for body in accepted}

    assert len(asyncio.run(run())) == 200


def test_an_overdue_event_waits_no_longer(monkeypatch):
    monkeypatch.setattr(events, "_LONGEST_DELAY", 0.05)

    async def run():
        async with recording() as (recorder, accepted):
            recorder.way_is_clear.clear()
            recorder.record(*pods(1), "Scheduled", "done")
            await recorder.flush(timeout=30)
            return accepted

    assert [body["reason"] for body in asyncio.run(run())] == ["Scheduled"]


@pytest.mark.parametrize(
    ("refusals", "written", "counted_lost"),
    [
        pytest.param([500, 429], 1, 0, id="passing faults"),
        pytest.param([500, 409], 0, 0, id="the first attempt got through"),
        pytest.param([403], 0, 1, id="a refusal"),
    ],
)
def test_only_a_refusal_loses_an_event(refusals, written, counted_lost):
    async def run():
        async with recording(*refusals) as (recorder, accepted):
            recorder.record(*pods(1), "Scheduled", "done")
            await recorder.flush(timeout=30)
            return accepted

    before = lost()
    assert (len(asyncio.run(run())), lost() - before) == (written, counted_lost)


def test_repeats_raise_the_count_of_one_event():
    async def run():
        async with recording() as (recorder, accepted):
            for repeats in (2, 1):
                for _ in range(repeats):
                    recorder.record(*pods(1), "FailedScheduling", "no room", warning=True)
                await recorder.flush(timeout=30)
            return accepted

    assert [(body["count"], "reason" in body) for body in asyncio.run(run())] == [(2, True), (3, False)]
