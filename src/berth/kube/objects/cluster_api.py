"""Cluster API's kinds."""

from typing import ClassVar

from berth.kube.objects.machine_api import BaseMachine, BaseMachineSet

GROUP = "cluster.x-k8s.io"


class MachineDeployment(BaseMachineSet):
    api_version: ClassVar[str] = f"{GROUP}/v1beta2"


class MachineSet(BaseMachineSet):
    api_version: ClassVar[str] = f"{GROUP}/v1beta2"


class Machine(BaseMachine):
    api_version: ClassVar[str] = f"{GROUP}/v1beta2"
