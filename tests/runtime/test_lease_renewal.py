import asyncio

import pytest
from aiohttp import web

from berth.runtime.lease import Lease, LeaseTiming
from tests.runtime.scripted import serving


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_one_hung_request_does_not_lose_the_lease(method):
    stored, hung, renewed = {"spec": {}}, [], asyncio.Event()

    async def handler(request):
        if request.method == method and stored["spec"] and not hung:
            hung.append(request)
            await asyncio.Event().wait()
        if request.method == "PUT":
            stored.update(await request.json())
        elif len(hung) and stored["spec"]["renewTime"] != stored["spec"]["acquireTime"]:
            renewed.set()
        return web.json_response(stored)

    async def run():
        async with serving(handler) as client:
            lease = Lease(client, "default", "hung", LeaseTiming(give_up_after=3, retry=0.05))
            return await lease.while_held(renewed.wait)

    assert asyncio.run(run())
