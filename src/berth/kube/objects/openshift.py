"""The kinds of OpenShift's Machine API, and HyperShift's NodePool."""

from typing import Any, ClassVar

from msgspec import field

from berth.kube.objects.machine_api import BaseMachine, BaseMachineSet, MachineApiObject
from berth.kube.objects.meta import Count, Labels, Model
from berth.kube.objects.node import Taint

GROUP = "machine.openshift.io"
INSTANCE_TYPE_FIELDS = ("instanceType", "vmSize", "machineType", "flavor")  # each cloud has its own


class MachineSet(BaseMachineSet):
    api_version: ClassVar[str] = f"{GROUP}/v1beta1"


class Machine(BaseMachine):
    api_version: ClassVar[str] = f"{GROUP}/v1beta1"


class AutoScaling(Model):
    min: Count = 0
    max: Count = 0


class NodePoolSpec(Model):
    arch: str = "amd64"
    auto_scaling: AutoScaling | None = None
    cluster_name: str = ""
    node_labels: Labels = {}
    paused_until: str = ""
    platform: dict[str, Any] = {}
    replicas: Count = 0
    taints: tuple[Taint, ...] = ()


class NodePool(MachineApiObject):
    api_version: ClassVar[str] = "hypershift.openshift.io/v1beta1"

    spec: NodePoolSpec = field(default_factory=NodePoolSpec)
