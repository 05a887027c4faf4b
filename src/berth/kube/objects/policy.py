"""PodDisruptionBudget, PriorityClass, RuntimeClass, LimitRange, Namespace and Service."""

import re
from typing import ClassVar

from msgspec import field

from berth.kube.objects.meta import Condition, Count, KubeObject, Labels, Model, Priority
from berth.kube.objects.node import Toleration
from berth.kube.objects.pod_spec import PreemptionPolicy
from berth.kube.quantity import ResourceList
from berth.kube.selectors import LabelSelector

_PERCENTAGE = re.compile(r"0*(100|[0-9]{1,2})%")


class BudgetSpec(Model):
    selector: LabelSelector | None = None
    min_available: Count | str | None = None
    max_unavailable: Count | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"

    def __post_init__(self) -> None:
        if self.min_available is not None and self.max_unavailable is not None:
            raise ValueError("set minAvailable or maxUnavailable, not both")
        for name, value in (("minAvailable", self.min_available), ("maxUnavailable", self.max_unavailable)):
            if isinstance(value, str) and not _PERCENTAGE.fullmatch(value):
                raise ValueError(f"{name} {value!r} must be an unquoted number or a percentage up to 100%")


class BudgetStatus(Model):
    disruptions_allowed: int | None = None
    desired_healthy: int | None = None
    expected_pods: int | None = None
    disrupted_pods: Labels = {}
    conditions: tuple[Condition, ...] = ()


class PodDisruptionBudget(KubeObject):
    api_version: ClassVar[str] = "policy/v1"

    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)


class PriorityClass(KubeObject):
    api_version: ClassVar[str] = "scheduling.k8s.io/v1"
    namespaced: ClassVar[bool] = False

    value: Priority = 0
    global_default: bool = False
    preemption_policy: PreemptionPolicy = "PreemptLowerPriority"


class RuntimeOverhead(Model):
    pod_fixed: ResourceList = {}


class RuntimeScheduling(Model):
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(KubeObject):
    api_version: ClassVar[str] = "node.k8s.io/v1"
    namespaced: ClassVar[bool] = False

    overhead: RuntimeOverhead = field(default_factory=RuntimeOverhead)
    scheduling: RuntimeScheduling = field(default_factory=RuntimeScheduling)


class LimitRangeItem(Model):
    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(Model):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(KubeObject):
    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)


class Namespace(KubeObject):
    namespaced: ClassVar[bool] = False


class ServiceSpec(Model):
    selector: Labels = {}


class Service(KubeObject):
    spec: ServiceSpec = field(default_factory=ServiceSpec)
