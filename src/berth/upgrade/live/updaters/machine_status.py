"""Reads from Cluster API's objects whether a Machine is up to date, and whether it would be replaced if deleted."""

from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path
from berth.runtime.node_edits import Json
from berth.runtime.node_ownership import annotations_of

GROUP = "cluster.x-k8s.io"
DEPLOYMENT = f"{GROUP}/deployment-name"
_REVISION = "machinedeployment.clusters.x-k8s.io/revision"


class MachineStatus:
    """Reads each owner of the Machines once. Make a new one for each check."""

    def __init__(self, management: ApiClient, version: str) -> None:
        self._management, self._version = management, version
        self._owners: dict[str, Json] = {}

    async def deployment(self, machine: Json) -> Json:
        return await self._owner(machine, "MachineDeployment", machine["metadata"]["labels"][DEPLOYMENT])

    async def paused(self, machine: Json) -> str | None:
        """The object that is paused, and so keeps the Machine from being replaced, if there is one."""
        deployment = await self.deployment(machine)
        cluster = await self._owner(machine, "Cluster", deployment["spec"].get("clusterName"), optional=True)
        objects = {
            "Cluster": cluster,
            "MachineDeployment": deployment,
            "MachineSet": await self._machine_set(machine),
            "Machine": machine,
        }
        for kind, found in objects.items():
            if found and (
                found.get("spec", {}).get("paused")
                or f"{GROUP}/paused" in annotations_of(found)
                or _condition(found, "Paused")
            ):
                return f"{kind} {machine['metadata']['namespace']}/{found['metadata']['name']}"
        return None

    async def is_up_to_date(self, machine: Json) -> bool | None:
        """None if nothing says. Before Cluster API 1.9 there is no condition, only the revision of its MachineSet."""
        if (stated := _condition(machine, "UpToDate")) is not None:
            return stated
        machine_set = await self._machine_set(machine)
        own = machine_set and annotations_of(machine_set).get(_REVISION)
        newest = own and annotations_of(await self.deployment(machine)).get(_REVISION)
        return own == newest if newest else None

    async def _machine_set(self, machine: Json) -> Json:
        names = (
            each["name"] for each in machine["metadata"].get("ownerReferences", ()) if each["kind"] == "MachineSet"
        )
        return await self._owner(machine, "MachineSet", next(names, None), optional=True)

    async def _owner(self, machine: Json, kind: str, name: str | None, optional: bool = False) -> Json:
        """An optional owner is empty if it may not be read. The Machine's own conditions say the same, since 1.9."""
        if not name:
            return {}
        path = api_path(self._version, kind, machine["metadata"]["namespace"], name)
        if path not in self._owners:
            try:
                self._owners[path] = await self._management.get(path)
            except ApiError as error:
                if not (optional and error.status in (403, 404)):
                    raise
                self._owners[path] = {}
        return self._owners[path]


def _condition(found: Json, kind: str) -> bool | None:
    """Version v1beta1, which HyperShift serves, has the newer conditions under `status.v1beta2`."""
    status = found.get("status", {})
    conditions = (*status.get("v1beta2", {}).get("conditions", ()), *status.get("conditions", ()))
    stated = next((each["status"] for each in conditions if each["type"] == kind), "Unknown")
    return {"True": True, "False": False}.get(stated)
