"""One listener for the webhooks of several controllers, each of which has its own process."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import aiohttp
from aiohttp import web

_TIMEOUT = aiohttp.ClientTimeout(total=30)  # the longest that an API server waits


@asynccontextmanager
async def relayed(sockets: dict[str, str]) -> AsyncIterator[list[web.RouteDef]]:
    """Yields routes that proxy each webhook path to its Unix socket in `sockets`."""
    async with AsyncExitStack() as stack:
        routes = []
        for path, socket in sockets.items():
            session = aiohttp.ClientSession(connector=aiohttp.UnixConnector(socket, limit=0), timeout=_TIMEOUT)
            routes.append(web.post(path, partial(_pass_on, await stack.enter_async_context(session))))
        yield routes


async def _pass_on(session: aiohttp.ClientSession, request: web.Request) -> web.Response:
    try:
        async with session.post(f"http://localhost{request.path}", data=await request.read()) as answer:
            response = web.Response(status=answer.status, body=await answer.read(), content_type=answer.content_type)
    except (aiohttp.ClientError, TimeoutError):
        return web.Response(status=503, text="its controller is not running\n")
    if answer.headers.get("Connection") == "close":
        response.force_close()
    return response
