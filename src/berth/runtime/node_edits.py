"""Changes to a node that must not overwrite anyone else's."""

from collections.abc import Callable
from typing import Any

from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path

Json = dict[str, Any]
_ATTEMPTS = 10


def node_path(name: str) -> str:
    return api_path("v1", "Node", name=name)


async def edit_node(client: ApiClient, name: str, patch_for: Callable[[Json], Json | None]) -> bool:
    """Patches the version that `patch_for` was shown, and asks again on a conflict. False if it gave no patch."""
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
    """Taints can be written only as a whole list."""
    taints = stored["spec"].get("taints", [])
    if list(filter(is_own, taints)) == wanted:
        return None
    return {"spec": {"taints": [taint for taint in taints if not is_own(taint)] + wanted}}
