"""Tells whether the agent is being removed from its node, or only restarted."""

import asyncio
import contextlib

import msgspec

from berth.kube.selectors import equal_to, matches
from berth.runtime.client.api import ApiClient, ApiError, backoff
from berth.runtime.client.paths import api_path
from berth.runtime.waiting import wait_at_most

_WATCH_SECONDS = 300
_ANSWER_SECONDS = 10  # twice this is within a pod's default grace period


class Removal:
    """Finds out whether the agent's DaemonSet has been deleted, or no longer selects the node.

    An uninstall deletes the agent's rights too, so it may no longer read the DaemonSet. A watch outlives the rights,
    and shows that the ServiceAccount was deleted. The DaemonSet itself is not watched, because a rolling update would
    send each change of its status to every node.
    """

    def __init__(self, client: ApiClient, node: str, namespace: str, name: str) -> None:
        self._client, self._namespace = client, namespace
        self._node = api_path("v1", "Node", name=node)
        self._daemon_set = api_path("apps/v1", "DaemonSet", namespace, name)
        self._account_deleted = asyncio.Event()

    async def watch(self) -> None:
        """Watches the DaemonSet's ServiceAccount until cancelled."""
        failures = 0
        while True:
            with contextlib.suppress(ApiError):
                pod_spec = (await self._client.get(self._daemon_set))["spec"]["template"]["spec"]
                await self._watch_account(pod_spec.get("serviceAccountName", "default"))
                failures = 0
            await asyncio.sleep(backoff(failures := failures + 1))

    async def _watch_account(self, name: str) -> None:
        params = {"watch": "1", "resourceVersion": "0", "fieldSelector": f"metadata.name={name}"}
        params["timeoutSeconds"] = str(_WATCH_SECONDS)
        path = api_path("v1", "ServiceAccount", self._namespace)
        async for lines in self._client.stream(path, params, longest_silence=_WATCH_SECONDS + 30):
            for line in lines.splitlines():
                match msgspec.json.decode(line)["type"]:
                    case "DELETED":
                        self._account_deleted.set()
                    case "ADDED":
                        self._account_deleted.clear()

    async def has_happened(self) -> bool:
        """Whether the agent is being removed. False when there is no proof, so that no restart lifts a limit."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                found = await self._client.find(self._daemon_set)
                if found is None or "deletionTimestamp" in found["metadata"]:
                    return True
                labels = (await self._client.get(self._node))["metadata"].get("labels", {})
            return not matches(equal_to(found["spec"]["template"]["spec"].get("nodeSelector", {})), labels)
        except (ApiError, TimeoutError):
            await wait_at_most(self._account_deleted, _ANSWER_SECONDS)
            return self._account_deleted.is_set()
