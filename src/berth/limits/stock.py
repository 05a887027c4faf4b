"""What Kubernetes 1.34 makes of a pod's resources on its own."""

from enum import StrEnum

from berth.kube.objects.pod_resources import container_requests, peak, pod_level_requests
from berth.kube.objects.pod_spec import Container, PodSpec
from berth.kube.quantity import ResourceList

SHAREABLE = ("cpu", "memory")


class QoS(StrEnum):
    GUARANTEED = "Guaranteed"
    BURSTABLE = "Burstable"
    BEST_EFFORT = "BestEffort"


def stated(amounts: ResourceList) -> ResourceList:
    """To a kubelet, zero is the same as none."""
    return {name: amounts[name] for name in SHAREABLE if amounts.get(name)}


def limits_of(container: Container) -> ResourceList:
    return stated(container.resources.limits)


def qos_class(spec: PodSpec) -> QoS:
    """Pod-level resources, even empty ones, are judged alone."""
    if spec.resources is not None:
        parts = [(stated(pod_level_requests(spec)), stated(spec.resources.limits))]
    else:
        parts = [(stated(container_requests(each)), limits_of(each)) for each in spec.init_containers + spec.containers]
    if not any(requests or limits for requests, limits in parts):
        return QoS.BEST_EFFORT
    exact = all(requests == limits and len(limits) == len(SHAREABLE) for requests, limits in parts)
    return QoS.GUARANTEED if exact else QoS.BURSTABLE


def summed_limits(spec: PodSpec) -> ResourceList:
    """A kubelet limits the pod only in what every container limits, init containers included."""
    containers = spec.init_containers + spec.containers
    summed = peak(spec, limits_of)
    return {name: amount for name, amount in summed.items() if all(name in limits_of(each) for each in containers)}
