import asyncio

from berth.runtime.lease import Lease
from tests.runtime.scripted import refusal, script, serving


def test_a_second_cancellation_does_not_abandon_the_works_clean_up():
    async def run():
        working, cleaning, cleaned = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def work():
            try:
                working.set()
                await asyncio.Event().wait()
            finally:
                cleaning.set()
                await asyncio.sleep(0.05)
                cleaned.set()

        async with serving(script(refusal(404), {})[0]) as client:
            lease = Lease(client, "default", "nested")
            holding = asyncio.create_task(lease.while_held(work))
            for moment in (working, cleaning):
                await moment.wait()
                holding.cancel()
            await asyncio.wait([holding])
            return holding.cancelled(), cleaned.is_set(), lease.held

    assert asyncio.run(run()) == (True, True, False)
