"""Leader election on a real API server."""

import asyncio
import contextlib

import pytest

from berth.runtime.client.api import ApiClient
from berth.runtime.lease import Lease, LeaseLostError, LeaseTiming
from berth.sandbox.up import client_of
from tests.api import HANG_SECONDS

TIMING = LeaseTiming(duration=4, give_up_after=2.5, retry=0.2)


@pytest.fixture(scope="module")
def live(shared_stage):
    shared_stage.up(scheduler=False)
    return shared_stage


def test_contenders_take_turns_and_never_overlap(live):
    log, waiting = [], set()

    async def work(client, lease):
        """Lasts until every other contender has found the Lease taken."""
        log.append("in")
        try:
            own = (await client.get(lease.path))["spec"]["holderIdentity"]
            while log[-2:] != ["in", "in"] and any(other.holder != own for other in waiting - {lease}):
                await asyncio.sleep(0.05)
        finally:
            log.append("out")

    async def take_turn(client, lease):
        while lease in waiting:
            with contextlib.suppress(LeaseLostError):  # on a busy machine a renewal can come too late
                await lease.while_held(lambda: work(client, lease))
                waiting.remove(lease)

    async def run():
        async with client_of(live.plane) as client, asyncio.timeout(HANG_SECONDS):
            waiting.update(Lease(client, "default", "turns", TIMING) for _ in range(4))
            await asyncio.gather(*(take_turn(client, lease) for lease in waiting))

    asyncio.run(run())
    assert log == ["in", "out"] * max(4, len(log) // 2)


def test_a_leader_cut_off_from_the_server_stops_before_another_starts(live):
    log = []

    class Unreliable:
        """Its requests hang once the line is cut."""

        read, find = ApiClient.read, ApiClient.find

        def __init__(self, client):
            self.client, self.create, self.cut = client, client.create, False

        async def request(self, *arguments, **options):
            if self.cut:
                await asyncio.Event().wait()
            return await self.client.request(*arguments, **options)

    async def run():
        async with client_of(live.plane) as client:
            line, leading = Unreliable(client), asyncio.Event()

            async def lead_until_cancelled():
                line.cut = True
                leading.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    log.append("first stopped")

            async def take_over():
                log.append("second started")

            first = asyncio.create_task(Lease(line, "default", "cut", TIMING).while_held(lead_until_cancelled))
            await leading.wait()
            await Lease(client, "default", "cut", TIMING).while_held(take_over)
            with pytest.raises(LeaseLostError):
                await first

    asyncio.run(run())
    assert log == ["first stopped", "second started"]
