"""The `mco` updater: on a paused MachineConfigPool, points one empty node at a time at the pool's new config."""

from berth.errors import InputError
from berth.kube.objects.machine_config import MachineConfigPool
from berth.kube.objects.node import Node
from berth.runtime.client.api import ApiClient
from berth.runtime.client.paths import collection_path
from berth.runtime.node_edits import Json, edit_node, node_path
from berth.upgrade.live.retry import persist, poll
from berth.upgrade.live.updaters.updater import UpdateFailedError, Updater
from berth.upgrade.pools import CONTROL_PLANE

_PREFIX = "machineconfiguration.openshift.io/"
_CURRENT, _DESIRED, _STATE = (f"{_PREFIX}{name}" for name in ("currentConfig", "desiredConfig", "state"))


class MachineConfigUpdater(Updater):
    def __init__(self, client: ApiClient, pool_of: dict[str, str]) -> None:
        self._client = client
        self._pool_of = pool_of
        self._targets: dict[str, str] = {}  # each pool's config when the run began

    async def needing_update(self, nodes: list[Node]) -> list[Node]:
        pools = await self._pools()
        for node in nodes:
            name = self._pool_of[node.name]
            if name in (CONTROL_PLANE, "master", "arbiter") or name not in pools:
                raise InputError(
                    f"The mco updater works only on worker MachineConfigPools, and {node.name} is in {name}."
                )
            if not pools[name]["spec"].get("paused"):
                raise InputError(f"Pause MachineConfigPool {name} first, or the operator will pick nodes too.")
            if node.metadata.annotations.get(f"{_PREFIX}desiredImage"):
                raise InputError(f"Node {node.name} uses a layered image, which the mco updater does not handle.")
            self._targets[name] = _config(pools[name])
        return [
            node for node in nodes if node.metadata.annotations.get(_CURRENT) != self._targets[self._pool_of[node.name]]
        ]

    async def mark(self, node: str) -> str:
        name = self._pool_of[node]
        pool = (await self._pools()).get(name)
        if not (pool and pool["spec"].get("paused") and _config(pool) == self._targets[name]):
            raise InputError(f"MachineConfigPool {name} was unpaused or given another config. Plan the upgrade again.")
        return self._targets[name]

    async def update(self, node: str, mark: str) -> str:
        async def done() -> bool:
            notes = (await self._client.get(node_path(node)))["metadata"].get("annotations", {})
            if notes.get(_STATE) in ("Degraded", "Unreconcilable"):
                raise UpdateFailedError(f"the node is {notes[_STATE]}: {notes.get(f'{_PREFIX}reason', '')}")
            return (notes.get(_CURRENT), notes.get(_STATE)) == (mark, "Done")

        await persist(lambda: edit_node(self._client, node, lambda _: {"metadata": {"annotations": {_DESIRED: mark}}}))
        await poll(done)
        return node

    async def _pools(self) -> dict[str, Json]:
        listed = await self._client.get(collection_path(MachineConfigPool))
        return {pool["metadata"]["name"]: pool for pool in listed["items"]}


def _config(pool: Json) -> str:
    if not (name := pool["spec"].get("configuration", {}).get("name")):
        raise InputError(f"MachineConfigPool {pool['metadata']['name']} has no rendered config yet.")
    return str(name)
