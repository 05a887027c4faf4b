"""Makes the nodes' taints what the guard wants them to be."""

import asyncio

import structlog

from berth.guard.taints import GUARD_TAINTS, Level
from berth.live.client import ApiClient, ApiError
from berth.live.paths import api_path

_AT_ONCE = 8
_log = structlog.get_logger()


async def set_levels(client: ApiClient, wanted: dict[str, Level]) -> bool:
    """Whether all the writes went through."""
    at_once = asyncio.Semaphore(_AT_ONCE)

    async def attempt(node: str, level: Level) -> bool:
        try:
            async with at_once:
                await _set_level(client, node, level)
        except ApiError as error:
            _log.warning("taints not changed", node=node, error=str(error))
            return False
        return True

    return all(await asyncio.gather(*(attempt(node, level) for node, level in wanted.items())))


async def _set_level(client: ApiClient, node: str, level: Level) -> None:
    """Taints can only be written as a whole list, so this holds the version that the others were read at."""
    path = api_path("v1", "Node", name=node)
    stored = await client.get(path)
    before = stored["spec"].get("taints", [])
    after = [taint for taint in before if all(taint["key"] != own.key for own in GUARD_TAINTS)]
    after += [{"key": own.key, "effect": own.effect} for own in GUARD_TAINTS[:level]]
    if after != before:
        version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
        await client.patch(path, {"metadata": version, "spec": {"taints": after}})
        _log.info("taints changed", node=node, level=level.name.lower())
