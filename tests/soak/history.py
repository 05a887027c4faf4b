"""Records every change to the kinds that the checker judges.

One etcd numbers all writes, so sorting by resourceVersion merges the watches into the order in which things happened.
"""

import asyncio
import json
from collections import defaultdict
from typing import NamedTuple

from tests.soak.server import NO_ANSWER, PATHS, path_of

KINDS = [kind for kind in PATHS if kind not in ("LimitRange", "Machine", "ResourceQuota")]


def version_of(found):
    return int(found["metadata"]["resourceVersion"])


def key_of(found):
    return "/".join(filter(None, (found["metadata"].get("namespace"), found["metadata"]["name"])))


class Change(NamedTuple):
    version: int
    kind: str
    key: str
    found: dict | None  # None once it is deleted


class State(defaultdict):
    """Objects by kind and key."""

    def __init__(self):
        super().__init__(dict)

    def apply(self, change):
        """Returns the object as it was before."""
        before = self[change.kind].pop(change.key, None)
        if change.found:
            self[change.kind][change.key] = change.found
        return before


class History:
    def __init__(self, server):
        self._server = server
        self.changes = []
        self.now = State()
        self.gaps = []  # stretches that could not be watched, in which a violation may have gone unseen

    async def start(self, tasks):
        for kind in KINDS:
            tasks.create_task(self._follow(kind, await self._list(kind)))

    async def complete(self):
        """The changes up to this moment in their true order, once every watch has delivered its share."""
        end = version_of(await self._read("Pod"))
        for kind in KINDS:
            while not self._has_seen(kind, await self._read(kind)):
                await asyncio.sleep(0.2)
        return sorted((change for change in self.changes if change.version <= end), key=lambda change: change.version)

    def _has_seen(self, kind, listed):
        versions = {key_of(found): version_of(found) for found in listed["items"]}
        return versions == {key: version_of(found) for key, found in self.now[kind].items()}

    async def _read(self, kind):
        while (listed := await self._server.call("GET", path_of(kind))) is None:
            await asyncio.sleep(0.2)
        return listed

    async def _list(self, kind):
        listed = await self._read(kind)
        for key in self.now[kind].keys() - set(map(key_of, listed["items"])):
            self._record(Change(version_of(listed), kind, key, None))
        for found in listed["items"]:
            self._record(Change(version_of(found), kind, key_of(found), found))
        return version_of(listed)

    async def _follow(self, kind, version):
        while True:
            query = {"watch": "1", "allowWatchBookmarks": "true", "resourceVersion": version}
            try:
                async with self._server.session.get(path_of(kind), params=query) as response:
                    while response.ok and (line := await response.content.readline()).endswith(b"\n"):
                        version = await self.take(kind, version, json.loads(line))
            except NO_ANSWER:
                pass
            await asyncio.sleep(0.2)

    async def take(self, kind, version, event):
        """Returns the version to resume from."""
        found = event["object"]
        if event["type"] == "ERROR":
            if found["code"] != 410:
                return version
            resumed = await self._list(kind)
            self.gaps.append(f"{kind}, from version {version} to {resumed}")
            return resumed
        if event["type"] != "BOOKMARK":
            self._record(Change(version_of(found), kind, key_of(found), None if event["type"] == "DELETED" else found))
        return version_of(found)

    def _record(self, change):
        if change.found:
            change.found["metadata"].pop("managedFields", None)
        self.changes.append(change)
        self.now.apply(change)
