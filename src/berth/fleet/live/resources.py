"""Uses API discovery to find the resource of a kind that Berth has no type for."""

import asyncio
import re
import time
from typing import NamedTuple
from urllib.parse import quote

from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.informer.custom_kinds import served_versions

_TRUSTED_FOR = 30  # seconds; a kind that is missing is looked for again sooner
_MISSING_FOR = 2
_NAME = re.compile(r"[^/%]*[^./%][^/%]*")


class Resource(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool

    def path(self, namespace: str, name: str = "") -> str:
        """The URL path of the collection or object. Raises ApiError for a name, such as `..`, that would escape it."""
        if not all(_NAME.fullmatch(part) for part in (namespace, name) if part):
            raise ApiError(404, "there is no such name")
        parts = [*(("namespaces", namespace) if namespace else ()), self.plural, *filter(None, [name])]
        return f"{_root(self.api_version)}/{'/'.join(quote(part, safe='') for part in parts)}"


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}"


class Resources:
    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._versions: dict[str, list[str]] = {}
        self._kinds: dict[str, dict[str, Resource]] = {}  # by API version
        self._read_at = float("-inf")
        self._reading = asyncio.Lock()

    async def find(self, group: str, kind: str, api_version: str | None = None) -> Resource | None:
        """The kind's resource at `api_version`, or else at the most preferred version that has it. Raises ApiError."""
        async with self._reading:
            for max_age in (_TRUSTED_FOR, _MISSING_FOR):
                if time.monotonic() - self._read_at > max_age:
                    self._versions, self._kinds = await served_versions(self._client) | {"": ["v1"]}, {}
                    self._read_at = time.monotonic()
                for version in self._versions.get(group, ()):
                    if api_version in (None, version) and (found := (await self._kinds_of(version)).get(kind)):
                        return found
        return None

    async def _kinds_of(self, version: str) -> dict[str, Resource]:
        if version not in self._kinds:
            listed = (await self._client.get(_root(version)))["resources"]
            whole = (each for each in listed if "/" not in each["name"])
            self._kinds[version] = {each["kind"]: Resource(version, each["name"], each["namespaced"]) for each in whole}
        return self._kinds[version]
