"""Scales the pools of Cluster API, OpenShift's Machine API and HyperShift, through their /scale subresource."""

from collections.abc import Sequence
from typing import Any

from berth.autoscaler.live.actuator import Actuator
from berth.nodegroups.offering import Offering
from berth.nodegroups.provider import Instance
from berth.nodegroups.providers.machine_api import MachineGroup
from berth.nodegroups.providers.pool import ANNOTATED_BY_BERTH
from berth.runtime.client.api import ApiError
from berth.runtime.client.paths import object_path


class MachineApiActuator(Actuator[MachineGroup]):
    async def increase(self, group: MachineGroup, offerings: Sequence[Offering | None]) -> None:
        await self._set_replicas(group, group.target_size + len(offerings))

    async def delete_nodes(self, group: MachineGroup, instances: Sequence[Instance]) -> None:
        await self._shrink(group, instances, len(instances))

    async def cancel_requests(self, group: MachineGroup, instances: Sequence[Instance], uncreated: int) -> None:
        await self._shrink(group, instances, len(instances) + uncreated)

    async def cancel_deletion(self, group: MachineGroup, instance: Instance) -> None:
        await self._annotate(group, instance, None)

    async def _shrink(self, group: MachineGroup, instances: Sequence[Instance], count: int) -> None:
        """Annotates the Machines as the next to be deleted, and then lowers the replicas."""
        for instance in instances:
            await self._annotate(group, instance, ANNOTATED_BY_BERTH)
        try:
            await self._set_replicas(group, group.target_size - count)
        except ApiError as error:
            # If the write may have landed, the annotations must stay, or another Machine would be deleted.
            for instance in () if error.inconclusive else instances:
                await self._annotate(group, instance, None)
            raise

    async def _annotate(self, group: MachineGroup, instance: Instance, value: str | None) -> None:
        machine = group.machine_of(instance)
        metadata = {"uid": machine.metadata.uid, "annotations": dict.fromkeys(group.pool.delete_keys, value)}
        await self.management.patch(object_path(machine), {"metadata": metadata})

    async def _set_replicas(self, group: MachineGroup, replicas: int) -> None:
        path = f"{object_path(group.pool.target)}/scale"
        scale: dict[str, Any] = await self.management.get(path)
        if scale["spec"].get("replicas", 0) != group.target_size or not self.context.holds_lease():
            raise ApiError(409, f"the replicas of {group.ref} changed after they were read")
        version = {"resourceVersion": scale["metadata"]["resourceVersion"]}
        await self.management.patch(path, {"metadata": version, "spec": {"replicas": replicas}})
