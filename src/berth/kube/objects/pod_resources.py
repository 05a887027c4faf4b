"""What a pod asks of a node, summed as kube-scheduler sums it."""

from collections.abc import Callable
from typing import NamedTuple

from berth.kube.objects.meta import Model
from berth.kube.objects.pod_spec import Container, PodSpec, Resources
from berth.kube.quantity import Quantity, ResourceList, parse_quantity

# What scoring assumes of a container that asks for nothing, so that such pods still spread.
_ASSUMED: ResourceList = {"cpu": parse_quantity("100m"), "memory": parse_quantity("200Mi")}


class ContainerStatus(Model):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList = {}


def add_resources(first: ResourceList, second: ResourceList) -> ResourceList:
    return first | {name: Quantity(first.get(name, 0) + amount) for name, amount in second.items()}


def larger(first: ResourceList, second: ResourceList) -> ResourceList:
    return first | {name: max(first.get(name, amount), amount) for name, amount in second.items()}


def peak(spec: PodSpec, amounts: Callable[[Container], ResourceList]) -> ResourceList:
    """The most that the containers hold at once: an init container runs beside the sidecars before it."""
    running: ResourceList = {}
    starting: ResourceList = {}
    for container in spec.init_containers:
        together = add_resources(running, amounts(container))
        starting = larger(starting, together)
        if container.is_sidecar:
            running = together
    for container in spec.containers:
        running = add_resources(running, amounts(container))
    return larger(running, starting)


def container_requests(container: Container) -> ResourceList:
    """A missing request defaults to the limit."""
    return container.resources.limits | container.resources.requests


def pod_level_requests(spec: PodSpec) -> ResourceList:
    """Under a pod-level limit, a missing request defaults to the containers' sum, or failing that to the limit."""
    if spec.resources is None:
        return {}
    requests = spec.resources.requests
    if spec.resources.limits:
        summed = {name: amount for name, amount in peak(spec, container_requests).items() if name in _ASSUMED}
        requests = spec.resources.limits | summed | requests
    return {name: amount for name, amount in requests.items() if name in _ASSUMED or name.startswith("hugepages-")}


class Requests(NamedTuple):
    actual: ResourceList
    scored_on_node: ResourceList  # with scoring's assumptions
    scored_incoming: ResourceList  # the same, but kube-scheduler 1.34 leaves pod-level requests out here


def pod_requests(spec: PodSpec, statuses: tuple[ContainerStatus, ...], resize_infeasible: bool) -> Requests:
    """During a resize the larger amount counts."""
    granted = {
        status.name: larger(status.resources.requests, status.allocated_resources)
        for status in statuses
        if status.resources is not None
    }
    for container in spec.init_containers:
        if not container.is_sidecar:
            granted.pop(container.name, None)

    def held(container: Container) -> ResourceList:
        if container.name not in granted:
            return container_requests(container)
        return larger({} if resize_infeasible else container_requests(container), granted[container.name])

    pod_level = pod_level_requests(spec)
    requests = add_resources(peak(spec, held) | pod_level, spec.overhead)

    def scored(assumed: ResourceList, own: ResourceList) -> ResourceList:
        return add_resources(peak(spec, lambda container: assumed | held(container)) | own, spec.overhead)

    incoming = scored(_ASSUMED, {})
    unasked = {name: amount for name, amount in _ASSUMED.items() if name not in requests}
    return Requests(requests, scored(unasked, pod_level) if pod_level else incoming, incoming)
