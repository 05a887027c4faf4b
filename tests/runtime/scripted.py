"""A server on loopback that answers from a script, for the faults that a real one cannot be made to show on cue."""

import json
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

from berth.runtime.client.api import ApiClient
from berth.runtime.client.kubeconfig import Context


def status(code, message="no", **fields):
    return {"kind": "Status", "code": code, "message": message, **fields}


def refusal(code, headers=None, **fields):
    return web.json_response(status(code, **fields), status=code, headers=headers)


def events(*pairs):
    return web.Response(text="".join(json.dumps({"type": kind, "object": found}) + "\n" for kind, found in pairs))


@asynccontextmanager
async def serving(handler, user=None, timeout=30, as_proxy=False):
    application = web.Application()
    application.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(application, host="127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.port}"
        cluster = {"server": "http://cluster.invalid", "proxy-url": url} if as_proxy else {"server": url}
        async with ApiClient(Context("test", "default", cluster, user or {}), timeout) as client:
            yield client


def script(*answers):
    """A handler, and the requests it has seen. An answer is a response, a JSON body, or an async function."""
    seen, remaining = [], list(answers)

    async def handler(request):
        seen.append(request)
        answer = remaining.pop(0)
        answer = await answer(request) if callable(answer) else answer
        return web.json_response(answer) if type(answer) is dict else answer

    return handler, seen
