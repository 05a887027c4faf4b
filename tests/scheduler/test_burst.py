import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web

from berth.runtime.controller import ControllerContext
from berth.runtime.events import Recorder
from berth.runtime.informer.cache import InformerCache
from berth.scheduler.live.controller import Scheduler
from tests.builders import claim, csi_node, node, pod, storage_class, typed
from tests.runtime.scripted import serving


@pytest.mark.parametrize("has_claims", [True, False], ids=["volumes never come", "bindings are never seen"])
def test_a_burst_ends_when_its_pods_get_no_further(monkeypatch, has_claims):
    clock, names = SimpleNamespace(monotonic=lambda: 100), [f"p{number}" for number in range(40)]
    monkeypatch.setattr("berth.scheduler.live.binder.time", clock)
    pods = [pod(name, cpu=0, claims=[name] * has_claims, meta={"uid": name}, schedulerName="berth") for name in names]
    objects = typed(node("n"), csi_node("n", limit=100), storage_class(), *map(claim, names), *pods)

    async def accept(_):
        return web.json_response({})

    async def run():
        async with serving(accept) as client, asyncio.timeout(60):
            cache = InformerCache(client, Scheduler.kinds)
            for found in objects:
                cache.assumptions.observe(type(found), found.key, found)
            cache.current.set()
            settings = SimpleNamespace(scheduler_name="berth", scoring="spread")
            scheduler = Scheduler(ControllerContext(settings, client, cache, Recorder(client, "test"), lambda: True))
            assert not scheduler.is_in_burst()
            leading = asyncio.create_task(scheduler.lead())
            while not scheduler.is_in_burst():
                await asyncio.sleep(0.005)
            clock.monotonic = lambda: 105
            await asyncio.sleep(0.05)
            outcome = len(cache.assumptions), scheduler.is_in_burst()
            leading.cancel()
            await asyncio.wait([leading])
            return outcome

    assert asyncio.run(run()) == (len(names), False)
