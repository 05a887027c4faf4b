"""The `cluster-api` and `hypershift` updaters: delete an empty node's Machine, and wait for the one that replaces it.

HyperShift copies a NodePool's strategy to a MachineDeployment, so one check serves both.
"""

import asyncio
import time
from collections import defaultdict
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path
from berth.runtime.node_edits import Json, node_path
from berth.upgrade.live.retry import poll
from berth.upgrade.live.updaters.machine_status import DEPLOYMENT, GROUP, MachineStatus
from berth.upgrade.live.updaters.updater import Confirm, UpdateFailedError, Updater

_LIST_SECONDS = 2.0  # between lists of a deployment's Machines, and as long again for each 200 of them


class _Listed(NamedTuple):
    machines: dict[str, Json]  # by UID
    status: MachineStatus
    good_until: float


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
        self._listed: dict[tuple[str, str], _Listed] = {}  # by deployment, for all its nodes in progress
        self._listing = defaultdict[tuple[str, str], asyncio.Lock](asyncio.Lock)

    def exclude_successors(self, nodes: set[str]) -> None:
        self._successors |= nodes

    async def needing_update(self, nodes: list[Node]) -> list[Node]:
        self._version = (await self._management.get(f"/apis/{GROUP}"))["preferredVersion"]["groupVersion"]
        status, outdated = MachineStatus(self._management, self._version), []
        for node in nodes:
            machine = await self._machine_of(node.name, node.metadata.annotations)
            if not await self._is_up_to_date(machine, status):
                if obstacle := await self._obstacle(machine, status):
                    raise InputError(obstacle)
                outdated.append(node)
        return outdated

    async def mark(self, node: str) -> str:
        annotations = (await self._client.get(node_path(node)))["metadata"].get("annotations", {})
        meta = (await self._machine_of(node, annotations))["metadata"]
        namespace, deployment = meta["namespace"], meta["labels"][DEPLOYMENT]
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

    async def update(self, node: str, mark: str, confirm: Confirm) -> str:
        before = self._awaiting[node] = msgspec.json.decode(mark, type=_Mark)
        if await poll(lambda: self._delete(before, confirm)) == "up to date":
            successor = node
        else:
            successor = await poll(lambda: self._take_successor(before))
        del self._awaiting[node]
        return successor

    def timed_out(self, node: str) -> str:
        return "its Machine to be replaced by one that has a node"

    async def _delete(self, before: _Mark, confirm: Confirm) -> Literal["deleted", "up to date"] | None:
        """Checks everything again, and deletes the Machine as it was checked. None if it changed in between."""
        path = api_path(self._version, "Machine", before.namespace, before.machine)
        machine = await self._management.find(path)
        if not machine or machine["metadata"]["uid"] != before.uid or machine["metadata"].get("deletionTimestamp"):
            return "deleted"
        status = MachineStatus(self._management, self._version)
        if await self._is_up_to_date(machine, status):  # its template was rolled back, or it was updated in place
            return "up to date"
        if obstacle := await self._obstacle(machine, status):
            raise UpdateFailedError(f"its Machine was not deleted. {obstacle}")
        await confirm()
        unchanged = {"uid": before.uid, "resourceVersion": machine["metadata"]["resourceVersion"]}
        try:
            await self._management.delete(path, preconditions=unchanged)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return None
        return "deleted"

    async def _is_up_to_date(self, machine: Json, status: MachineStatus) -> bool:
        """What is said of a Machine counts only once the controller has seen its deployment's latest change."""
        return bool(await status.is_up_to_date(machine)) and _is_observed(await status.deployment(machine))

    async def _obstacle(self, machine: Json, status: MachineStatus) -> str | None:
        deployment = await status.deployment(machine)
        spec, name = deployment["spec"], f"{machine['metadata']['namespace']}/{deployment['metadata']['name']}"
        if spec.get("rollout", spec).get("strategy", {}).get("type") != "OnDelete":
            return f"MachineDeployment {name} picks its own order. Set {self._where_to_set_strategy} to OnDelete."
        if paused := await status.paused(machine):
            return f"{paused} is paused, so no up-to-date Machine would replace a deleted one. Unpause it."
        if await status.is_up_to_date(machine):
            return f"The controller has yet to see the last change to MachineDeployment {name}. Try again."
        return None

    async def _take_successor(self, before: _Mark) -> str | None:
        listed = await self._list((before.namespace, before.deployment))
        if before.uid in listed.machines:
            return None
        new = [listed.machines[uid] for uid in sorted(listed.machines.keys() - set(before.siblings))]
        verdicts = [(each, await listed.status.is_up_to_date(each)) for each in new]
        free = [
            (each, verdict)
            for each, verdict in verdicts
            if _node_name(each) not in self._successors and not each["metadata"].get("deletionTimestamp")
        ]
        for machine, verdict in free:
            if verdict is not False and (name := _node_name(machine)):
                self._successors.add(name)
                return name
        if free and all(verdict is False and _node_name(each) for each, verdict in free):
            name, fix = free[0][0]["metadata"]["name"], "Drain and delete that one once a new one would be"
            raise UpdateFailedError(f"its successor, Machine {before.namespace}/{name}, is not up to date. {fix}")
        return None

    async def _list(self, deployment: tuple[str, str]) -> _Listed:
        async with self._listing[deployment]:
            if deployment not in self._listed or time.monotonic() >= self._listed[deployment].good_until:
                machines = {each["metadata"]["uid"]: each for each in await self._machines(*deployment)}
                until = time.monotonic() + _LIST_SECONDS * (1 + len(machines) / 200)
                self._listed[deployment] = _Listed(machines, MachineStatus(self._management, self._version), until)
            return self._listed[deployment]

    async def _machine_of(self, node: str, annotations: dict[str, str]) -> Json:
        namespace, name = (annotations.get(f"{GROUP}/{key}") for key in ("cluster-namespace", "machine"))
        if not (namespace and name):
            raise InputError(f"Node {node} has no {GROUP}/machine annotation, so its Machine is unknown.")
        machine: Json = await self._management.get(api_path(self._version, "Machine", namespace, name))
        if _node_name(machine) != node:
            raise InputError(f"Machine {namespace}/{name} is not node {node}'s. Is this the right management cluster?")
        if DEPLOYMENT not in machine["metadata"].get("labels", {}):
            raise InputError(f"Machine {namespace}/{name} has no MachineDeployment, so nothing would replace it.")
        return machine

    async def _machines(self, namespace: str, deployment: str) -> list[Json]:
        path = api_path(self._version, "Machine", namespace)
        return list((await self._management.get(path, labelSelector=f"{DEPLOYMENT}={deployment}"))["items"])


def _is_observed(deployment: Json) -> bool:
    generation = deployment["metadata"].get("generation", 0)
    return bool(deployment.get("status", {}).get("observedGeneration", generation) >= generation)


def _node_name(machine: Json) -> str:
    return str(machine.get("status", {}).get("nodeRef", {}).get("name", ""))
