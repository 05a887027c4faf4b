"""The `cluster-api` and `hypershift` updaters: delete an empty node's Machine, and wait for the one that replaces it.

HyperShift copies a NodePool's strategy to a MachineDeployment, so one check serves both.
"""

import msgspec
from msgspec import Struct

from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path
from berth.runtime.node_edits import Json, node_path
from berth.upgrade.live.retry import persist, poll
from berth.upgrade.live.updaters.updater import Updater

_GROUP = "cluster.x-k8s.io"
_DEPLOYMENT = f"{_GROUP}/deployment-name"


class _Mark(Struct):
    namespace: str
    machine: str
    uid: str
    deployment: str
    siblings: list[str]  # the UIDs of the deployment's Machines that cannot be its successor


class MachineUpdater(Updater):
    replaces = True

    def __init__(self, client: ApiClient, management: ApiClient, where_to_set_strategy: str) -> None:
        self._client = client
        self._management = management
        self._where_to_set_strategy = where_to_set_strategy
        self._version = ""
        self._successors: set[str] = set()  # the nodes that stand for a deleted Machine already
        self._awaiting: dict[str, _Mark] = {}  # by node, the deletions that have no successor yet

    def exclude_successors(self, nodes: set[str]) -> None:
        self._successors |= nodes

    async def needing_update(self, nodes: list[Node]) -> list[Node]:
        self._version = (await self._management.get(f"/apis/{_GROUP}"))["preferredVersion"]["groupVersion"]
        checked, outdated = set(), []
        for node in nodes:
            machine = await self._machine_of(node.name, node.metadata.annotations)
            owner = (machine["metadata"]["namespace"], machine["metadata"]["labels"][_DEPLOYMENT])
            if owner not in checked:
                checked.add(owner)
                spec = (await self._management.get(api_path(self._version, "MachineDeployment", *owner)))["spec"]
                if spec.get("rollout", spec).get("strategy", {}).get("type") != "OnDelete":
                    fix = f"Set {self._where_to_set_strategy} to OnDelete."
                    raise InputError(f"MachineDeployment {'/'.join(owner)} picks its own order. {fix}")
            conditions = machine.get("status", {}).get("conditions", ())
            if not any((found["type"], found["status"]) == ("UpToDate", "True") for found in conditions):
                outdated.append(node)
        return outdated

    async def mark(self, node: str) -> str:
        annotations = (await self._client.get(node_path(node)))["metadata"].get("annotations", {})
        meta = (await self._machine_of(node, annotations))["metadata"]
        namespace, deployment = meta["namespace"], meta["labels"][_DEPLOYMENT]
        # Successors join in any order, so one that an earlier deletion has yet to take may end up as this node's.
        earlier = [
            each for each in self._awaiting.values() if (each.namespace, each.deployment) == (namespace, deployment)
        ]
        siblings = [
            found["metadata"]["uid"]
            for found in await self._machines(namespace, deployment)
            if _node_name(found) in self._successors
            or all(found["metadata"]["uid"] in each.siblings for each in earlier)
        ]
        return msgspec.json.encode(_Mark(namespace, meta["name"], meta["uid"], deployment, siblings)).decode()

    async def update(self, node: str, mark: str) -> str:
        before = self._awaiting[node] = msgspec.json.decode(mark, type=_Mark)
        path = api_path(self._version, "Machine", before.namespace, before.machine)
        try:
            await persist(lambda: self._management.delete(path, before.uid))
        except ApiError as error:
            if error.status not in (404, 409):
                raise

        async def successor() -> str | None:
            machines = {
                found["metadata"]["uid"]: found for found in await self._machines(before.namespace, before.deployment)
            }
            for uid in sorted(machines.keys() - set(before.siblings)) if before.uid not in machines else ():
                name = _node_name(machines[uid])
                if name and name not in self._successors:
                    self._successors.add(name)
                    del self._awaiting[node]
                    return name
            return None

        return await poll(successor)

    async def _machine_of(self, node: str, annotations: dict[str, str]) -> Json:
        namespace, name = (annotations.get(f"{_GROUP}/{key}") for key in ("cluster-namespace", "machine"))
        if not (namespace and name):
            raise InputError(f"Node {node} has no {_GROUP}/machine annotation, so its Machine is unknown.")
        machine: Json = await self._management.get(api_path(self._version, "Machine", namespace, name))
        if _node_name(machine) != node:
            raise InputError(f"Machine {namespace}/{name} is not node {node}'s. Is this the right management cluster?")
        if _DEPLOYMENT not in machine["metadata"].get("labels", {}):
            raise InputError(f"Machine {namespace}/{name} has no MachineDeployment, so nothing would replace it.")
        return machine

    async def _machines(self, namespace: str, deployment: str) -> list[Json]:
        path = api_path(self._version, "Machine", namespace)
        return list((await self._management.get(path, labelSelector=f"{_DEPLOYMENT}={deployment}"))["items"])


def _node_name(machine: Json) -> str:
    return str(machine.get("status", {}).get("nodeRef", {}).get("name", ""))
