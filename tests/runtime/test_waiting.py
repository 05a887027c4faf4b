import asyncio

import pytest

from berth.runtime.waiting import wait_at_most


@pytest.mark.parametrize("turns_between", range(4))
def test_a_controller_that_is_stopped_just_as_it_is_woken_does_stop(turns_between):
    async def control(changed):
        while True:
            changed.clear()
            await wait_at_most(changed, 60)

    async def run():
        task = asyncio.create_task(control(changed := asyncio.Event()))
        await asyncio.sleep(0.01)
        changed.set()
        for _ in range(turns_between):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=1)
        return task.cancelled()

    assert asyncio.run(run())


@pytest.mark.parametrize("seconds", [-1, 0, 0.01])
def test_a_wait_that_runs_out_just_returns(seconds):
    asyncio.run(wait_at_most(asyncio.Event(), seconds))
