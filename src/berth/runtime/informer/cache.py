"""The informer cache: keeps a `Cluster` in sync with the API server, by listing and watching."""

import asyncio
from collections.abc import Iterable, Mapping

import msgspec
import structlog

from berth.cluster.assumptions import Assumptions
from berth.cluster.state import Cluster
from berth.kube.objects.meta import KubeObject
from berth.kube.read.decode import decode_object
from berth.runtime.client.api import ApiClient
from berth.runtime.client.paths import collection_path
from berth.runtime.informer.watch import follow

_OBJECTS_BETWEEN_YIELDS = 200
_log = structlog.get_logger()


class InformerCache:
    """Watches some kinds into `cluster`. Changes pass through `assumptions`, which also calls the listeners."""

    def __init__(
        self, client: ApiClient, kinds: Iterable[type[KubeObject]], params: Mapping[str, str] | None = None
    ) -> None:
        self.cluster = Cluster()
        self.assumptions = Assumptions(self.cluster)
        self.current = asyncio.Event()  # set while every kind is listed and its watch is up
        self._client = client
        self._kinds = list(kinds)
        self._params = params
        self._connected: set[type[KubeObject]] = set()
        self._restart = asyncio.Event()

    async def run(self) -> None:
        while True:
            async with asyncio.TaskGroup() as group:
                sinks = [_KindSink(self, kind) for kind in self._kinds]
                tasks = [
                    group.create_task(follow(self._client, collection_path(sink.kind), sink, self._params))
                    for sink in sinks
                ]
                await self._restart.wait()
                for task in tasks:
                    task.cancel()
            self._connected.clear()
            self._restart.clear()

    async def catch_up(self) -> None:
        """Lists everything again, and returns once the cache has every earlier write, such as a former leader's."""
        self.current.clear()
        self._restart.set()
        await self.current.wait()

    def set_connected(self, kind: type[KubeObject], up: bool) -> None:
        (self._connected.add if up else self._connected.discard)(kind)
        all_up = len(self._connected) == len(self._kinds) and not self._restart.is_set()
        (self.current.set if all_up else self.current.clear)()


class _KindSink:
    def __init__(self, cache: InformerCache, kind: type[KubeObject]) -> None:
        self._cache = cache
        self.kind = kind

    async def replace(self, items: list[msgspec.Raw]) -> None:
        gone = set(self._cache.cluster.all(self.kind))
        for number, item in enumerate(items):
            if found := self._decode(item):
                gone.discard(found.key)
                self._cache.assumptions.observe(self.kind, found.key, found)
            if not number % _OBJECTS_BETWEEN_YIELDS:
                await asyncio.sleep(0)  # lets the Lease be renewed during a long list
        for key in gone:
            self._cache.assumptions.observe(self.kind, key, None)

    def change(self, item: msgspec.Raw, deleted: bool) -> None:
        if found := self._decode(item):
            self._cache.assumptions.observe(self.kind, found.key, None if deleted else found)

    def connected(self, up: bool) -> None:
        self._cache.set_connected(self.kind, up)

    def _decode(self, item: msgspec.Raw) -> KubeObject | None:
        try:
            return decode_object(self.kind, item)
        except RecursionError:
            _log.error("object left out", kind=self.kind.__name__, error="nested too deeply")
            return None
        except ValueError as error:
            name = msgspec.json.decode(item).get("metadata", {}).get("name")
            _log.error("object left out", kind=self.kind.__name__, name=name, error=str(error))
            return None
