"""The cordons, taints and annotations of one upgrade. It undoes only its own."""

import asyncio
from collections.abc import Callable, Iterable

from berth.disruption.blockers import DO_NOT_DISRUPT
from berth.kube.node import Node
from berth.live.client import ApiClient, ApiError
from berth.live.node_edits import Json, edit_node, taints_patch
from berth.upgrade.instructions import OUTDATED

HELD_BY = "berth.dev/held-by"
_SHIELDED = "berth.dev/shielded"  # lists the shields that the node did not have before
_SHIELDS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", DO_NOT_DISRUPT)


class Holds:
    def __init__(self, client: ApiClient, name: str) -> None:
        self._client = client
        self._name = name
        self._holder = f"upgrade/{name}"
        self._at_once = asyncio.Semaphore(8)

    def is_held(self, node: Node) -> bool:
        return node.metadata.annotations.get(HELD_BY) == self._holder

    async def cordon(self, name: str) -> bool:
        """False if the node is gone, or someone else has cordoned or claimed it."""

        def claim(stored: Json) -> Json | None:
            annotations = stored["metadata"].get("annotations", {})
            if annotations.get(HELD_BY) == self._holder:
                return {"spec": {"unschedulable": True}}
            if HELD_BY in annotations or stored["spec"].get("unschedulable"):
                return None
            added = [key for key in _SHIELDS if key not in annotations]
            own = dict.fromkeys(added, "true") | {HELD_BY: self._holder, _SHIELDED: ",".join(added)}
            return {"metadata": {"annotations": own}, "spec": {"unschedulable": True}}

        return await self._edit(name, claim)

    async def release(self, name: str, keep_cordon: bool = False) -> None:
        def let_go(stored: Json) -> Json | None:
            annotations = stored["metadata"].get("annotations", {})
            if annotations.get(HELD_BY) != self._holder:
                return None
            shields = [key for key in annotations.get(_SHIELDED, "").split(",") if key in _SHIELDS]
            gone = dict.fromkeys([*shields, _SHIELDED] if keep_cordon else [*shields, _SHIELDED, HELD_BY])
            return {"metadata": {"annotations": gone}, "spec": {"unschedulable": keep_cordon or None}}

        await self._edit(name, let_go)

    async def steer(self, names: Iterable[str], away: bool) -> None:
        taint = {"key": OUTDATED, "value": self._name, "effect": "PreferNoSchedule"}

        def change(stored: Json) -> Json | None:
            # A node can have the key only once, and another upgrade's steers just as well.
            theirs = any(found["key"] == OUTDATED and found != taint for found in stored["spec"].get("taints", ()))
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
