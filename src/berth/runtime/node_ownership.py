"""Writes and removes the cordons, soft taints and annotations of one upgrade, or of the autoscaler."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Self

from berth.kube.objects.node import Node
from berth.kube.well_known import (
    AUTOSCALER,
    DO_NOT_DISRUPT,
    HELD_BY,
    OUTDATED,
    SCALE_DOWN_DISABLED,
    SHIELDED,
    UNNEEDED,
    UPGRADE,
)
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.node_edits import Json, edit_node, taints_patch

_PROTECTING_ANNOTATIONS = (SCALE_DOWN_DISABLED, DO_NOT_DISRUPT)


class NodeOwner:
    """Cordons, taints and releases nodes for one owner, which undoes only what it did itself."""

    def __init__(self, client: ApiClient, holder: str, taint: Json) -> None:
        self._client = client
        self._holder = holder
        self._taint = taint | {"effect": "PreferNoSchedule"}
        self._at_once = asyncio.Semaphore(8)

    @classmethod
    def of_upgrade(cls, client: ApiClient, name: str) -> Self:
        return cls(client, UPGRADE + name, {"key": OUTDATED, "value": name})

    @classmethod
    def of_autoscaler(cls, client: ApiClient) -> Self:
        return cls(client, AUTOSCALER, {"key": UNNEEDED})

    def owns(self, node: Node) -> bool:
        return node.metadata.annotations.get(HELD_BY) == self._holder

    async def cordon(self, name: str) -> bool:
        """Cordons the node and becomes its owner. False if it is gone, or someone else has cordoned it."""

        def claim(stored: Json) -> Json | None:
            annotations = stored["metadata"].get("annotations", {})
            if annotations.get(HELD_BY) == self._holder:
                return {
                    "metadata": {"annotations": {SHIELDED: annotations.get(SHIELDED, "")}},
                    "spec": {"unschedulable": True},
                }
            if stored["spec"].get("unschedulable"):
                return None
            inherited = annotations.get(SHIELDED, "").split(",")
            added = [key for key in _PROTECTING_ANNOTATIONS if key not in annotations or key in inherited]
            own = dict.fromkeys(added, "true") | {HELD_BY: self._holder, SHIELDED: ",".join(added)}
            return {"metadata": {"annotations": own}, "spec": {"unschedulable": True}}

        return await self._edit(name, claim)

    async def release(self, name: str, keep_cordon: bool = False) -> None:
        def undo(stored: Json) -> Json | None:
            annotations = stored["metadata"].get("annotations", {})
            if annotations.get(HELD_BY) != self._holder:
                return None
            shields = [key for key in annotations.get(SHIELDED, "").split(",") if key in _PROTECTING_ANNOTATIONS]
            gone = dict.fromkeys([*shields, SHIELDED, HELD_BY])
            return {"metadata": {"annotations": gone}, "spec": {} if keep_cordon else {"unschedulable": None}}

        await self._edit(name, undo)

    async def soft_taint(self, names: Iterable[str], away: bool) -> None:
        taint = self._taint

        def change(stored: Json) -> Json | None:
            # A node can have the key only once, and another upgrade's does the same job.
            theirs = any(found["key"] == taint["key"] and found != taint for found in stored["spec"].get("taints", ()))
            return None if theirs else taints_patch(stored, taint.__eq__, [taint] * away)

        await asyncio.gather(*(self._edit(name, change) for name in names))

    async def _edit(self, name: str, patch_for: Callable[[Json], Json | None]) -> bool:
        try:
            async with self._at_once:
                return await edit_node(self._client, name, patch_for)
        except ApiError as error:
            if error.status == 404:
                return False
            raise
