"""Events, written in the background so that no decision waits for one."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

import structlog

from berth.kube.meta import KubeObject
from berth.live.client import MERGE, ApiClient, ApiError, backoff, timestamp
from berth.live.paths import api_path

_WRITERS = 4
_BACKLOG = 200_000
_REMEMBERED = 8192
_LONGEST_MESSAGE = 1024
_log = structlog.get_logger()


class _Event(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    type: str
    reason: str
    message: str


class Recorder:
    """A repeat raises the count of the event that is already there."""

    def __init__(self, client: ApiClient, component: str) -> None:
        self._client = client
        self._component = component
        self._queue: asyncio.Queue[_Event] = asyncio.Queue()
        self._unwritten: dict[_Event, int] = {}
        self._written: OrderedDict[_Event, tuple[str, int]] = OrderedDict()

    def record(self, about: KubeObject, reason: str, message: str, warning: bool = False) -> None:
        namespace = about.metadata.namespace if about.namespaced else ""
        subject = (about.api_version, type(about).__name__, namespace, about.name, about.metadata.uid)
        event = _Event(*subject, "Warning" if warning else "Normal", reason, message[:_LONGEST_MESSAGE])
        if event in self._unwritten:
            self._unwritten[event] += 1
        elif len(self._unwritten) < _BACKLOG:
            self._unwritten[event] = 1
            self._queue.put_nowait(event)

    async def run(self) -> None:
        await asyncio.gather(*(self._write_each() for _ in range(_WRITERS)))

    async def flush(self) -> None:
        await self._queue.join()

    async def _write_each(self) -> None:
        while True:
            event = await self._queue.get()
            name, count = self._written.pop(event, (f"{event.name[:200]}.{time.time_ns():x}", 0))
            repeats, failures = self._unwritten.pop(event), 0
            self._written[event] = (name, count + repeats)
            if len(self._written) > _REMEMBERED:
                self._written.popitem(last=False)
            while True:
                try:
                    await self._write(event, name, count + repeats, exists=count > 0)
                    break
                except ApiError as error:
                    if not (error.inconclusive or error.throttled):
                        _log.warning("event not written", reason=event.reason, object=event.name, error=str(error))
                        break
                    await asyncio.sleep(backoff(failures := failures + 1, error))
            self._queue.task_done()

    async def _write(self, event: _Event, name: str, count: int, exists: bool) -> None:
        events, now = api_path("v1", "Event", event.namespace or "default"), timestamp()
        if exists:
            try:
                await self._client.request(
                    "PATCH", f"{events}/{name}", {"count": count, "lastTimestamp": now}, content_type=MERGE
                )
                return
            except ApiError as error:
                if error.status != 404:  # events expire after an hour
                    raise
        subject = {"apiVersion": event.api_version, "kind": event.kind, "namespace": event.namespace}
        body = {
            "metadata": {"name": name},
            "involvedObject": subject | {"name": event.name, "uid": event.uid},
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": count,
        }
        await self._client.request("POST", events, body)
