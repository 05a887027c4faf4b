"""Sees what a scheduler writes, at little cost to the API server, and the same cost whichever scheduler it is."""

import asyncio
import time

import aiohttp
import msgspec

from berth.config.target import Target
from berth.runtime.client.credentials import find_context, load_credentials

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_QUIET_SECONDS = 3


class _Name(msgspec.Struct, rename="camel"):
    name: str
    resource_version: str


class _Object(msgspec.Struct):
    metadata: _Name


class _Change(msgspec.Struct):
    type: str
    object: _Object


def credentials_from(kubeconfig):
    return load_credentials(find_context(Target(str(kubeconfig))))


class Observer:
    """Watches the pods that have no node. One that is bound leaves the watch."""

    def __init__(self, plane, client):
        self._credentials, self._client = credentials_from(plane.kubeconfig), client
        self.first_write = asyncio.Future()
        self.bound_at, self._told = {}, set()

    async def __aenter__(self):
        version = (await self._client.get("/api/v1/pods", limit="1"))["metadata"]["resourceVersion"]
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout())
        self._following = asyncio.create_task(self._follow(version))
        return self

    async def __aexit__(self, *_):
        self._following.cancel()
        await self._session.close()

    async def _follow(self, version):
        decode = msgspec.json.Decoder(_Change).decode
        while True:  # the API server ends a watch that falls a little behind
            async with self._session.get(
                f"{self._credentials.server}/api/v1/pods",
                params={"watch": "1", "fieldSelector": "spec.nodeName=", "resourceVersion": version},
                headers=self._credentials.headers | {"Accept": _METADATA_ONLY},
                ssl=self._credentials.tls,
                raise_for_status=True,
            ) as response:
                async for line in response.content:
                    change, now = decode(line), time.monotonic()
                    version = change.object.metadata.resource_version
                    if change.type != "ADDED" and not self.first_write.done():
                        self.first_write.set_result(now)
                    if change.type == "DELETED":
                        self.bound_at[change.object.metadata.name] = now
                    elif change.type == "MODIFIED":
                        self._told.add(change.object.metadata.name)

    async def last_binding(self, count):
        while len(self.bound_at) < count:
            if self._following.done():
                self._following.result()
            await asyncio.sleep(0.05)
        return max(self.bound_at.values())

    async def all_told(self, count):
        """Returns once that many pods have been told why they wait."""
        while len(self._told) < count:
            await asyncio.sleep(0.05)

    async def last_event(self):
        """When the number of events last rose, before it stood still for a while."""
        count, changed_at = -1, 0
        while count < 0 or time.monotonic() - changed_at < _QUIET_SECONDS:
            page = await self._client.get("/api/v1/events", limit="1")
            if (found := len(page["items"]) + page["metadata"].get("remainingItemCount", 0)) != count:
                count, changed_at = found, time.monotonic()
            await asyncio.sleep(0.25)
        return changed_at

    async def scheduled_events(self):
        return len((await self._client.get("/api/v1/events", fieldSelector="reason=Scheduled"))["items"])
