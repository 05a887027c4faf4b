"""Patches a Node with optimistic concurrency, so that no other writer's change is lost."""

from collections.abc import Callable
from typing import Any

from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path

Json = dict[str, Any]
_ATTEMPTS = 10


def node_path(name: str) -> str:
    return api_path("v1", "Node", name=name)


async def edit_node(client: ApiClient, name: str, patch_for: Callable[[Json], Json | None]) -> bool:
    """Reads the node and applies the patch from `patch_for`, retrying on a conflict. False if there was no patch."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        stored = await client.get(node_path(name))
        if not (patch := patch_for(stored)):
            break
        version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
        try:
            await client.patch(node_path(name), patch | {"metadata": patch.get("metadata", {}) | version})
            return True
        except ApiError as error:
            if error.status != 409 or not attempts_left:
                raise
    return False


def taints_patch(stored: Json, is_own: Callable[[Json], bool], wanted: list[Json]) -> Json | None:
    """A patch that replaces the caller's own taints with `wanted`, or None if they match. It holds the whole list."""
    taints = stored["spec"].get("taints", [])
    if list(filter(is_own, taints)) == wanted:
        return None
    return {"spec": {"taints": [taint for taint in taints if not is_own(taint)] + wanted}}
