"""The informer cache: keeps a `Cluster` in sync with the API server, by listing and watching."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import msgspec
import structlog

from berth.cluster.assumptions import Assumptions
from berth.cluster.forgetting import forget_gone
from berth.cluster.state import Cluster
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.read.decode import decode_object
from berth.kube.unreadable import unreadable_warning
from berth.runtime.client.api import ApiClient
from berth.runtime.client.deep_json import decode_shallowly
from berth.runtime.client.paths import collection_path
from berth.runtime.informer.optional_kinds import follow_if_served
from berth.runtime.informer.watch import follow

_OBJECTS_BETWEEN_YIELDS = 200
_FORGET_SECONDS = 60.0
_log = structlog.get_logger()


class InformerCache:
    """Watches some kinds into `cluster`. Changes pass through `assumptions`, which also calls the listeners."""

    def __init__(
        self, client: ApiClient, kinds: Iterable[type[KubeObject]], params: Mapping[str, str] | None = None
    ) -> None:
        self.cluster = Cluster()
        self.assumptions = Assumptions(self.cluster)
        self.current = asyncio.Event()  # set while every kind is listed and its watch is up
        self.on_new_rules: list[Callable[[], None]] = []  # called when the cluster's `scheduler_config` has changed
        self.api_versions: dict[type[KubeObject], str] = {}  # at which the cluster serves each optional kind
        self._client = client
        self._kinds = list(kinds)
        self._params = params
        self._connected: set[type[KubeObject]] = set()
        self._restart = asyncio.Event()

    async def run(self) -> None:
        while True:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._follow(kind)) for kind in self._kinds]
                tasks.append(group.create_task(self._keep_forgetting()))
                await self._restart.wait()
                for task in tasks:
                    task.cancel()
            self._connected.clear()
            self._restart.clear()

    async def _keep_forgetting(self) -> None:
        while True:
            await asyncio.sleep(_FORGET_SECONDS)
            forget_gone(self.cluster)

    async def _follow(self, kind: type[KubeObject]) -> None:
        spec, sink = REGISTRY[kind], _KindSink(self, kind)
        if spec.optional and not spec.is_berths_own:
            await follow_if_served(self._client, spec, sink, partial(self.api_versions.__setitem__, kind))
        else:
            await follow(self._client, collection_path(kind), sink, self._params, spec.dispensable)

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
            found = self._decode(item)
            gone.discard(found.key)
            self._observe(found)
            if not number % _OBJECTS_BETWEEN_YIELDS:
                await asyncio.sleep(0)  # lets the Lease be renewed during a long list
        for key in gone:
            self._cache.assumptions.observe(self.kind, key, None)

    def change(self, item: msgspec.Raw, deleted: bool) -> None:
        found = self._decode(item)
        if deleted:
            self._cache.assumptions.observe(self.kind, found.key, None)
        else:
            self._observe(found)

    def connected(self, up: bool) -> None:
        self._cache.set_connected(self.kind, up)

    def _observe(self, found: KubeObject) -> None:
        if found.metadata.unreadable:
            log_unreadable(found, self._cache.cluster)
        self._cache.assumptions.observe(self.kind, found.key, found)

    def _decode(self, item: msgspec.Raw) -> KubeObject:
        return decode_shallowly(partial(decode_object, self.kind), bytes(item))


def log_unreadable(found: KubeObject, before: Cluster) -> None:
    """Logs the object's unreadable fields, unless its earlier version had the same."""
    earlier = before.get(type(found), found.key)
    if found.metadata.unreadable and (earlier is None or earlier.metadata.unreadable != found.metadata.unreadable):
        warning = unreadable_warning(found.ref, found.metadata)
        _log.warning(warning.code, message=warning.message, fix=warning.fix)
