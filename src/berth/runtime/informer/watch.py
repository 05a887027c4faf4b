"""Lists a collection in pages, and then watches it, as client-go's reflector does."""

import asyncio
import random
from collections.abc import Mapping
from contextlib import aclosing
from typing import Protocol

import msgspec
import structlog

from berth.runtime.client.api import ApiClient, ApiError, backoff, error_from
from berth.runtime.client.deep_json import decode_shallowly

_PAGE_SIZE = 500
_WATCH_SECONDS = (240, 360)
_LONGEST_SILENCE = 100  # a healthy server sends a bookmark about once a minute
_EXPIRED = 410
_log = structlog.get_logger()


class _Position(msgspec.Struct, rename="camel", gc=False):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct, gc=False):
    metadata: _Position
    items: list[msgspec.Raw] | None = None


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Versioned(msgspec.Struct, gc=False):
    metadata: _Position


_read_page = msgspec.json.Decoder(_Page).decode
_read_events = msgspec.json.Decoder(_Event).decode_lines
_read_version = msgspec.json.Decoder(_Versioned).decode


async def list_all(
    client: ApiClient, path: str, params: Mapping[str, str] | None = None, page_size: int = _PAGE_SIZE
) -> tuple[list[msgspec.Raw], str]:
    """Lists a collection. Returns its items, which have no `kind` field, and the list's resourceVersion."""
    items: list[msgspec.Raw] = []
    paging = {"limit": str(page_size)}
    while True:
        try:
            page = decode_shallowly(_read_page, await client.request("GET", path, params={**(params or {}), **paging}))
        except ApiError as error:
            if error.status != _EXPIRED or "continue" not in paging:
                raise
            items, paging = [], {}  # the continue token expired, so list without paging
            continue
        except msgspec.DecodeError:
            raise ApiError(406, f"{client.context.cluster['server']} did not answer as an API server") from None
        items += page.items or ()
        if not page.metadata.next_page:
            return items, page.metadata.resource_version
        paging["continue"] = page.metadata.next_page


class Sink(Protocol):
    async def replace(self, items: list[msgspec.Raw]) -> None:
        """Takes the result of a list. Any object that is not in it has been deleted."""

    def change(self, item: msgspec.Raw, deleted: bool) -> None: ...

    def connected(self, up: bool) -> None: ...


async def follow(client: ApiClient, path: str, sink: Sink, params: Mapping[str, str] | None = None) -> None:
    """Lists and watches into the sink until cancelled. A broken watch resumes; an expired one lists again."""
    version, failures = None, 0
    while True:
        try:
            if version is None:
                items, listed = await list_all(client, path, params)
                await sink.replace(items)
                version = listed
                del items
            query = {"watch": "1", "allowWatchBookmarks": "true", "resourceVersion": version}
            query["timeoutSeconds"] = str(random.randint(*_WATCH_SECONDS))
            async with aclosing(client.stream(path, {**(params or {}), **query}, _LONGEST_SILENCE)) as stream:
                async for lines in stream:
                    for event in decode_shallowly(_read_events, lines):
                        version, failures = _deliver(event, sink), 0
                    sink.connected(True)
            pause = 0.05  # the server ended it, as it does every few minutes
        except (ApiError, msgspec.DecodeError) as error:
            sink.connected(False)
            # A resourceVersion that is too new, as after an etcd restore, needs a new list too.
            if not isinstance(error, ApiError) or error.status == _EXPIRED or "ResourceVersionTooLarge" in error.causes:
                version = None
            failures += 1
            pause = backoff(failures, error)
            _log.warning("watch interrupted", path=path, error=str(error), relist=version is None)
        await asyncio.sleep(pause)


def _deliver(event: _Event, sink: Sink) -> str:
    if event.type == "ERROR":
        raise error_from(500, event.object)
    if event.type != "BOOKMARK":
        sink.change(event.object, deleted=event.type == "DELETED")
    return _read_version(event.object).metadata.resource_version
