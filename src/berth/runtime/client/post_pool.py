"""Kept-alive connections for bindings, claims and events: small writes that cost several times the CPU in aiohttp."""

import asyncio
from typing import NamedTuple, cast
from urllib.parse import urlsplit

import httptools

from berth.runtime.client.credentials import Credentials

_IDLE_SECONDS = 15  # a load balancer may silently drop a connection that is idle for longer


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: str


class PostPool:
    """A pool of connections for one set of credentials, with no proxy. Callers limit their own concurrency."""

    def __init__(
        self, credentials: Credentials, headers: dict[str, str], timeout: float, connect_timeout: float
    ) -> None:
        self.credentials = credentials
        self._url = url = urlsplit(credentials.server)
        self._timeout, self._connect_timeout = timeout, connect_timeout
        headers = credentials.headers | headers | {"Host": url.netloc}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._idle: dict[_Connection, None] = {}  # the one last used comes last
        self._closed = False

    async def post(
        self, path: str, body: bytes, method: str = "POST", content_type: str = "application/json"
    ) -> Answer:
        """Sends a POST, or another request with a body. Raises OSError if no response came."""
        connection = self._idle.popitem()[0] if self._idle else await self._connect()
        head = f"{method} {self._url.path}{path} HTTP/1.1\r\n{self._headers}"
        head += f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        try:
            answer = await connection.send(head.encode() + body, self._timeout)
        except BaseException:
            connection.close()  # or its response would be taken for the next request's
            raise
        if self._closed or connection.closing:
            connection.close()
        else:
            connection.close_after(_IDLE_SECONDS)
            self._idle[connection] = None
        return answer

    def close(self) -> None:
        """Closes the idle connections. Requests in flight still get their responses."""
        self._closed = True
        for connection in list(self._idle):
            connection.close()

    async def _connect(self) -> "_Connection":
        url, secure = self._url, self._url.scheme == "https"
        async with asyncio.timeout(self._connect_timeout):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: _Connection(self._idle),
                url.hostname or "",
                url.port or (443 if secure else 80),
                ssl=self.credentials.tls if secure else None,
                server_hostname=self.credentials.server_name if secure else None,
                happy_eyeballs_delay=0.25,
            )
        return connection


class _Connection(asyncio.Protocol):
    """One HTTP/1.1 connection. The httptools parser calls its `on_` methods."""

    def __init__(self, idle: dict["_Connection", None]) -> None:
        self._idle = idle
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Answer] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = 0.0
        self._body, self._retry_after = b"", ""
        self.closing = False

    def send(self, request: bytes, timeout: float) -> asyncio.Future[Answer]:
        self._answer, self._body, self._retry_after = self._loop.create_future(), b"", ""
        self.close_after(timeout)
        if self.closing:
            self._answer.set_exception(ConnectionError("Server disconnected"))
        else:
            self._transport.write(request)
        return self._answer

    def close_after(self, seconds: float) -> None:
        """Moves the deadline. A timer that is due earlier is kept, which saves two new ones for each request."""
        self._deadline = self._loop.time() + seconds
        if self._timer and self._timer.when() <= self._deadline:
            return
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(self._deadline, self._close_if_due)

    def _close_if_due(self) -> None:
        if self._timer and self._timer.when() < self._deadline:
            self._timer = self._loop.call_at(self._deadline, self._close_if_due)
        else:
            self.close(TimeoutError())

    def close(self, cause: Exception | None = None) -> None:
        self.closing = True
        self._idle.pop(self, None)
        self._transport.abort()
        if self._timer:
            self._timer.cancel()
        if self._answer and not self._answer.done():
            self._answer.set_exception(cause or ConnectionError("Server disconnected"))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()
        del self._parser  # it refers back here, and that cycle would keep the TLS buffers

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(ConnectionError("the answer is not HTTP"))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = value.decode("latin-1")

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if self._answer is None or self._answer.done():  # such as a proxy's 408 on an idle connection
            self.close()
        elif (status := self._parser.get_status_code()) >= 200:
            self.closing = not self._parser.should_keep_alive()
            self._answer.set_result(Answer(status, self._body, self._retry_after))
