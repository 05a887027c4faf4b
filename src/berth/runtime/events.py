"""Writes Kubernetes Events in the background, so that no decision waits for one."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from berth.kube.objects.meta import KubeObject
from berth.runtime.client.api import MERGE, ApiClient, ApiError, backoff, timestamp
from berth.runtime.client.paths import api_path
from berth.runtime.waiting import wait_at_most

_WRITERS = 32  # as many as there are binders, so that delayed events keep up with bindings
_LONGEST_DELAY = 30
_BACKLOG = 200_000
_REMEMBERED = 8192
_LONGEST_MESSAGE = 1024
_LOST = Counter("berth_events_lost", "Events that the API server refused, or that were dropped from a full queue.")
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
    """Records Events. Repeating one raises the `count` of the existing Event."""

    def __init__(self, client: ApiClient, component: str) -> None:
        self._client = client
        self._component = component
        self._queue: asyncio.Queue[tuple[_Event, float]] = asyncio.Queue()
        self._unwritten: dict[_Event, int] = {}
        self._written: OrderedDict[_Event, tuple[str, int]] = OrderedDict()
        self._finished = 0
        # Cleared while more urgent writes, such as bindings, go out. That delays events for a limited time.
        self.way_is_clear = asyncio.Event()
        self.way_is_clear.set()

    def record(self, about: KubeObject, reason: str, message: str, warning: bool = False) -> None:
        namespace = about.metadata.namespace if about.namespaced else ""
        subject = (about.api_version, type(about).__name__, namespace, about.name, about.metadata.uid)
        event = _Event(*subject, "Warning" if warning else "Normal", reason, message[:_LONGEST_MESSAGE])
        if event in self._unwritten:
            self._unwritten[event] += 1
        elif len(self._unwritten) < _BACKLOG:
            self._unwritten[event] = 1
            self._queue.put_nowait((event, time.time()))
        else:
            _LOST.inc()

    async def run(self) -> None:
        await asyncio.gather(*(self._write_each() for _ in range(_WRITERS)))

    async def flush(self, timeout: float) -> None:
        """Waits until every event is written, or until none has been written for `timeout` seconds."""
        before = None
        while before != (before := self._finished):
            try:
                async with asyncio.timeout(timeout):
                    return await self._queue.join()
            except TimeoutError:
                continue
        _log.warning("events left unwritten")
        return None

    async def _write_each(self) -> None:
        while True:
            event, recorded_at = await self._queue.get()
            if not self.way_is_clear.is_set():
                await wait_at_most(self.way_is_clear, min(_LONGEST_DELAY, recorded_at + _LONGEST_DELAY - time.time()))
            name, count = self._written.pop(event, (f"{event.name[:200]}.{time.time_ns():x}", 0))
            repeats, failures = self._unwritten.pop(event), 0
            self._written[event] = (name, count + repeats)
            if len(self._written) > _REMEMBERED:
                self._written.popitem(last=False)
            while True:
                try:
                    await self._write(event, name, count + repeats, timestamp(recorded_at), exists=count > 0)
                    break
                except ApiError as error:
                    if error.status == 409:  # an earlier attempt got through
                        break
                    if not (error.transient or error.status == 401):
                        _LOST.inc()
                        _log.warning("event not written", reason=event.reason, object=event.name, error=str(error))
                        break
                    await asyncio.sleep(backoff(failures := failures + 1, error))
            self._finished += 1
            self._queue.task_done()

    async def _write(self, event: _Event, name: str, count: int, at: str, exists: bool) -> None:
        events = api_path("v1", "Event", event.namespace or "default")
        if exists:
            try:
                await self._client.request(
                    "PATCH", f"{events}/{name}", {"count": count, "lastTimestamp": at}, content_type=MERGE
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
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": count,
        }
        await self._client.post_cheaply(events, body)
