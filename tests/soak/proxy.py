"""Stands between Berth and the API server, and misbehaves when told to. It counts only faults that met a request."""

import asyncio
import json
import socket
import ssl
import time

import aiohttp
from aiohttp import web

from tests.soak.server import NO_ANSWER

THROTTLED, FAILED = "429 answers", "500 answers"
DROPPED, EXPIRED = "watches dropped", "watches expired"
BIND_LOST, WRITE_LOST = "bind replies lost", "other write replies lost"
LEASE_REFUSED = "Lease renewals refused"
_PASSED_ON = ("Accept", "Authorization", "Content-Type", "Impersonate-User", "Retry-After", "User-Agent")


def _status(code):
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": f"injected {code}"}


def _headers(message):
    return {name: message.headers[name] for name in _PASSED_ON if name in message.headers}


class Proxy:
    def __init__(self, server, certificate, chance, injected):
        self._server, self._certificate, self._chance, self._injected = server, certificate, chance, injected
        self._failing = {}  # by fault, its share of requests and its end
        self._watches = {}  # each one's connection, by its response
        self.replies_to_lose = {"binding": 0, "scale": 0}  # by subresource
        self.deposed = set()  # holders whose Leases cannot be renewed

    async def __aenter__(self):
        tls, listener = None, socket.create_server(("127.0.0.1", 0))
        if self._certificate:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(self._certificate, self._certificate.with_suffix(".key"))
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        self._runner = web.ServerRunner(
            web.Server(self._handle, access_log=None, handler_cancellation=True), shutdown_timeout=2
        )
        await self._runner.setup()
        await web.SockSite(self._runner, listener, ssl_context=tls).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def fail_for(self, fault, share, seconds):
        self._failing[fault] = (share, time.monotonic() + seconds)

    def stop_faults(self):
        self._failing.clear()
        self.deposed.clear()
        self.replies_to_lose = dict.fromkeys(self.replies_to_lose, 0)

    async def break_watches(self, fault, share):
        for response in [each for each in self._watches if self._chance.random() < share]:
            if (transport := self._watches.pop(response, None)) and not transport.is_closing():
                self._injected[fault] += 1
                if fault == EXPIRED:
                    await response.write(json.dumps({"type": "ERROR", "object": _status(410)}).encode() + b"\n")
                transport.close()

    def _injects(self, fault):
        share, end = self._failing.get(fault, (0, 0))
        struck = time.monotonic() < end and self._chance.random() < share
        self._injected[fault] += struck
        return struck

    async def _handle(self, request):
        try:
            body = await request.read()
            if self._injects(THROTTLED):
                return web.json_response(_status(429), status=429, headers={"Retry-After": "1"})
            if self._injects(FAILED) or self._is_deposed(request, body):
                return web.json_response(_status(500), status=500)
            asking = self._server.session.request(request.method, request.rel_url, data=body, headers=_headers(request))
            async with asking as answer:
                if answer.ok and "watch" in request.query:
                    return await self._relay_watch(request, answer)
                content = await answer.read()
            if not (answer.ok and self._loses_reply(request)):
                return web.Response(status=answer.status, body=content, headers=_headers(answer))
        except NO_ANSWER:
            pass
        if request.transport:
            request.transport.abort()
        raise asyncio.CancelledError

    def _is_deposed(self, request, body):
        refused = request.method == "PUT" and any(holder.encode() in body for holder in self.deposed)
        self._injected[LEASE_REFUSED] += refused
        return refused

    def _loses_reply(self, request):
        subresource = request.path.rpartition("/")[2]
        if request.method == "GET":
            return False
        if self.replies_to_lose.get(subresource):
            self.replies_to_lose[subresource] -= 1
            self._injected[BIND_LOST if subresource == "binding" else WRITE_LOST] += 1
            return True
        return subresource != "binding" and self._injects(WRITE_LOST)

    async def _relay_watch(self, request, answer):
        response = web.StreamResponse(headers=_headers(answer))
        await response.prepare(request)
        transport = self._watches[response] = request.transport
        try:
            async for line in answer.content:
                if response not in self._watches or transport.is_closing():
                    raise aiohttp.ClientConnectionError
                await response.write(line)
        finally:
            self._watches.pop(response, None)
        return response
