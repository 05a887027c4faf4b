"""The listeners for webhooks, health and metrics."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

import structlog
from aiohttp import web

from berth.config.run import Webhook
from berth.config.target import Address
from berth.errors import InputError

_RELOAD_SECONDS = 2
_LARGEST_REQUEST = 7 * 2**20  # two objects of the largest size that an API server takes
_log = structlog.get_logger()


@asynccontextmanager
async def listening(
    routes: Iterable[web.RouteDef], address: Address | str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    application = web.Application(client_max_size=_LARGEST_REQUEST)
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        if isinstance(address, str):
            await web.UnixSite(runner, address).start()
        else:
            try:
                await web.TCPSite(runner, *address, ssl_context=tls).start()
            except OSError as error:
                raise InputError(f"Cannot listen on {address.host}:{address.port}: {error.strerror}") from None
            paths = sorted({resource.canonical for resource in application.router.resources()})
            _log.info("listening", host=address.host, port=runner.addresses[0][1], paths=paths)
        yield
    finally:
        await runner.cleanup()


@asynccontextmanager
async def serving_webhooks(routes: Iterable[web.RouteDef], webhook: Webhook) -> AsyncIterator[None]:
    if isinstance(webhook.address, str):
        async with listening(routes, webhook.address):
            yield
        return
    certificate = RenewedCertificate(webhook)
    following = asyncio.create_task(certificate.follow())
    try:
        async with listening(routes, webhook.address, certificate.context):
            yield
    finally:
        following.cancel()


class RenewedCertificate:
    """A TLS context that reloads its certificate and key when their files change."""

    def __init__(self, webhook: Webhook) -> None:
        self._files = (Path(webhook.certificate), Path(webhook.key))
        try:
            self._loaded = self._content()
            self.context = self._current = self._load()
        except OSError as error:
            raise InputError(f"--tls-cert {webhook.certificate} with --tls-key {webhook.key}: {error}") from None
        self.context.sni_callback = self._use_current

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_RELOAD_SECONDS)
            try:
                if (content := self._content()) != self._loaded:
                    self._current, self._loaded = self._load(), content
                    _log.info("certificate reloaded")
            except OSError as error:  # such as a new certificate whose key is not written yet
                _log.warning("certificate not reloaded", error=str(error))

    def _content(self) -> list[bytes]:
        return [file.read_bytes() for file in self._files]

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*self._files, password="")
        return context

    def _use_current(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current
