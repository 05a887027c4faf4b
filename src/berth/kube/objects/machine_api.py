"""What the objects of Cluster API, OpenShift's Machine API and HyperShift have in common."""

from typing import Any

from msgspec import field

from berth.kube.objects.meta import Condition, Count, KubeObject, Model, ObjectMeta
from berth.kube.objects.node import Taint
from berth.kube.objects.pod_spec import Named


class MachineApiObject(KubeObject):
    """An object of a machine API. It is read at any version, since the fields that Berth needs are the same in all."""

    written_api_version: str = field(name="apiVersion", default="")


class ProviderSpec(Model):
    value: dict[str, Any] = {}


class MachineSpec(Model):
    cluster_name: str = ""
    failure_domain: str = ""
    infrastructure_ref: Named = field(default_factory=Named)
    metadata: ObjectMeta = field(default_factory=ObjectMeta)  # the labels and annotations for its Node
    provider_id: str = field(name="providerID", default="")
    provider_spec: ProviderSpec = field(default_factory=ProviderSpec)
    taints: tuple[Taint, ...] = ()


class MachineStatus(Model):
    node_ref: Named = field(default_factory=Named)
    phase: str = ""
    failure_message: str = ""
    error_message: str = ""
    conditions: tuple[Condition, ...] = ()


class BaseMachine(MachineApiObject):
    spec: MachineSpec = field(default_factory=MachineSpec)
    status: MachineStatus = field(default_factory=MachineStatus)

    @property
    def failure(self) -> str:
        status = self.status
        return status.failure_message or status.error_message or ("it failed" if status.phase == "Failed" else "")


class MachineTemplate(Model):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: MachineSpec = field(default_factory=MachineSpec)


class MachineSetSpec(Model):
    cluster_name: str = ""
    paused: bool = False
    replicas: Count = 1
    template: MachineTemplate = field(default_factory=MachineTemplate)


class Conditions(Model):
    conditions: tuple[Condition, ...] = ()


class MachineSetStatus(Conditions):
    v1beta2: Conditions = field(default_factory=Conditions)  # where v1beta1 keeps the newer conditions


class BaseMachineSet(MachineApiObject):
    status: MachineSetStatus = field(default_factory=MachineSetStatus)
    spec: MachineSetSpec = field(default_factory=MachineSetSpec)

    @property
    def paused(self) -> bool:
        """Whether the pool is paused. The Paused condition is also true when its whole Cluster is."""
        conditions = self.status.conditions + self.status.v1beta2.conditions
        reported = any((found.type, found.status) == ("Paused", "True") for found in conditions)
        return reported or self.spec.paused or "cluster.x-k8s.io/paused" in self.metadata.annotations
