"""Reads the hub. It lists Berth's kinds and the members each time, and caches the objects that workloads refer to."""

import asyncio
import time
from collections.abc import Callable

import structlog

from berth.errors import ClusterError, InputError
from berth.fleet.delivery import identity
from berth.fleet.finding import Finding
from berth.fleet.hub import CLUSTER_PROFILE, EVERY, Hub, Key, add_document
from berth.fleet.instance import claim_key
from berth.fleet.live.resources import Resources
from berth.fleet.locate import Locator, is_ready
from berth.fleet.placer import geography_of
from berth.fleet.resolved import resolve_workload
from berth.fleet.turns import Turns
from berth.kube.objects.fleet import FLEET_KINDS, FleetDecision, FleetWorkload, Json
from berth.kube.read.documents import Document
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path
from berth.runtime.informer.watch import list_all

_AT_ONCE = 16
_WHILE_AWAITED = 2  # seconds between looks at an object that is absent or not ready
_KEPT_WHILE_DEFERRED = 3600  # seconds; a large namespace always has a workload that waits for its turn
_NO_RELEASES = {"fieldSelector": "type!=helm.sh/release.v1"}
_log = structlog.get_logger()


class HubReader:
    def __init__(self, client: ApiClient, namespace: str, decision_namespace: str, resync: float) -> None:
        self._client, self._namespace, self._decision_namespace = client, namespace, decision_namespace
        self._resync = resync
        self.resources = Resources(client)
        self._fetched: dict[Key, tuple[Json | None, float]] = {}  # each with when it is stale
        self._unreadable: set[Key] = set()
        self._at_once = asyncio.Semaphore(_AT_ONCE)

    async def read(self, on_bad_object: Callable[[InputError], None], turns: Turns | None = None) -> Hub:
        """With `turns`, it defers some workloads, and does not fetch the objects that those refer to."""
        hub = Hub(self._namespace)
        for document in await self._listed():
            try:
                add_document(hub, "the cluster", document, self._decision_namespace)
            except InputError as error:
                on_bad_object(error)  # one tenant's object must not stop the rest
        started, done = time.monotonic(), set[Key]()
        if turns:
            hub.deferred = await asyncio.to_thread(turns.defer, hub, started)
        while True:
            hub.objects = {key: found for key, (found, _) in self._fetched.items()}
            await asyncio.to_thread(_follow_references, hub)
            due = [key for key in hub.asked_for - done if self._fetched.get(key, (None, started))[1] <= started]
            if not due:
                break
            done.update(due)
            await asyncio.gather(*map(self._fetch, due))
        waiting = {key.partition("/")[0] for key in hub.deferred}
        self._fetched = {
            key: entry
            for key, entry in self._fetched.items()
            if key in hub.asked_for or (key.namespace in waiting and started < entry[1] + _KEPT_WHILE_DEFERRED)
        }
        hub.unreadable = self._unreadable = self._unreadable & self._fetched.keys()
        return hub

    async def _listed(self) -> list[Document]:
        """Lists the members and Berth's kinds. FleetDecisions come last, so that none is older than its workload."""
        wanted = [(*CLUSTER_PROFILE, self._namespace), ("v1", "Secret", self._namespace)]
        wanted += [
            (kind.api_version, kind.__name__, self._decision_namespace * (kind is FleetDecision))
            for kind in FLEET_KINDS
        ]
        documents = []
        for version, kind, namespace in wanted:
            is_optional = (version, kind) == CLUSTER_PROFILE
            if is_optional and not await self.resources.find(version.partition("/")[0], kind):
                continue
            try:
                items, _ = await list_all(
                    self._client, api_path(version, kind, namespace), _NO_RELEASES if kind == "Secret" else None
                )
            except ApiError as error:
                if error.status == 404:
                    raise ClusterError(f"The cluster has no {kind} kind: berth crds | kubectl apply -f -") from None
                raise
            documents += [Document(version, kind, item) for item in items]
        return documents

    async def _fetch(self, key: Key) -> None:
        found: Json | None = None
        try:
            async with self._at_once:
                resource = await self.resources.find(key.group, key.kind)
                # A namespaced reference never reaches a cluster-scoped object, nor the other way round.
                if resource and key.name and resource.namespaced == bool(key.namespace):
                    found = await self._client.get(resource.path(key.namespace, "" if key.name == EVERY else key.name))
            self._unreadable.discard(key)
        except ApiError as error:
            if error.status == 404:  # also of the kind, or of a name that no object could have
                self._unreadable.discard(key)
            else:
                if key not in self._unreadable:
                    _log.warning("object not read", object=str(key), error=str(error))
                self._unreadable.add(key)
                found = self._fetched.get(key, (None,))[0]  # after a transient error, keep the last version
        is_settled = found is not None and is_ready(found)
        self._fetched[key] = (
            found,
            time.monotonic() + min(self._resync if is_settled else _WHILE_AWAITED, self._resync),
        )


def _follow_references(hub: Hub) -> None:
    """Fills `hub.asked_for` with every object that placement will look up, as far as those read so far show."""
    hub.asked_for.clear()
    geography = geography_of(hub)
    locator = Locator(hub, geography, {})
    for workload in hub.all(FleetWorkload).values():
        if workload.key in hub.deferred:
            hub.namespace_labels(workload.metadata.namespace)  # its policy must allow it, or its pods are not counted
            continue
        resolved, earlier = resolve_workload(hub, geography, locator, workload), hub.decisions.get(workload.key)
        templates = workload.spec.claims if resolved.policy else ()
        keys = [claim_key(workload, each, ordinal) for each in templates for ordinal in range(resolved.replicas)]
        for group, kind, name in map(identity, earlier.status.claims if earlier else ()):
            keys.append(Key(group, kind, workload.metadata.namespace, name))
        for key in filter(None, keys):
            locator.add_secrets(key, Finding(""))
