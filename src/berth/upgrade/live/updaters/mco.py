"""The `mco` updater: on a paused MachineConfigPool, points one empty node at a time at the pool's new config."""

from collections.abc import Callable

from berth.errors import InputError
from berth.kube.objects.machine_config import MachineConfigPool
from berth.kube.objects.node import Node
from berth.runtime.client.api import ApiClient
from berth.runtime.client.paths import collection_path
from berth.runtime.node_edits import Json, edit_node, node_path
from berth.runtime.node_ownership import annotations_of
from berth.upgrade.live.retry import persist, poll
from berth.upgrade.live.updaters.updater import Confirm, Updater
from berth.upgrade.pools import CONTROL_PLANE

_PREFIX = "machineconfiguration.openshift.io/"
_CURRENT, _DESIRED, _STATE = (f"{_PREFIX}{name}" for name in ("currentConfig", "desiredConfig", "state"))


class MachineConfigUpdater(Updater):
    def __init__(self, client: ApiClient, pool_of: dict[str, str], say: Callable[[str], None]) -> None:
        self._client, self._say = client, say
        self._pool_of = pool_of
        self._targets: dict[str, str] = {}  # each pool's config when the run began
        self._faults: dict[str, str] = {}  # by node, the last failure that its daemon reported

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

    async def update(self, node: str, mark: str, confirm: Confirm) -> str:
        """The daemon retries a failed update without end, so a degraded node keeps its slot until its time is up."""

        async def begin() -> None:
            if annotations_of(await self._client.get(node_path(node))).get(_DESIRED) != mark:
                await confirm()
                await edit_node(self._client, node, lambda _: {"metadata": {"annotations": {_DESIRED: mark}}})

        async def done() -> bool:
            notes = annotations_of(await self._client.get(node_path(node)))
            fault = f"{notes.get(_STATE)}: {notes.get(f'{_PREFIX}reason', '')[:300]}"
            if notes.get(_STATE) in ("Degraded", "Unreconcilable") and self._faults.get(node) != fault:
                self._faults[node] = fault
                self._say(f"{node}: waiting while the machine-config daemon retries. It reports {fault}")
            return (notes.get(_CURRENT), notes.get(_STATE)) == (mark, "Done")

        await persist(begin)
        await poll(done)
        return node

    def timed_out(self, node: str) -> str:
        fault = f". It last reported {self._faults[node]}" if node in self._faults else ""
        return f"the machine-config daemon, which goes on trying, and may yet reboot and uncordon the node{fault}"

    async def _pools(self) -> dict[str, Json]:
        listed = await self._client.get(collection_path(MachineConfigPool))
        return {pool["metadata"]["name"]: pool for pool in listed["items"]}


def _config(pool: Json) -> str:
    if not (name := pool["spec"].get("configuration", {}).get("name")):
        raise InputError(f"MachineConfigPool {pool['metadata']['name']} has no rendered config yet.")
    return str(name)
