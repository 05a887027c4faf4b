"""A pod's effective resource requests, summed as kube-scheduler sums them."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from berth.kube.objects.meta import Model
from berth.kube.objects.pod_spec import Container, PodSpec, Resources
from berth.kube.quantity import Quantity, ResourceList, parse_quantity

# kube-scheduler's non-zero defaults for scoring, so that pods with no requests still spread.
_NON_ZERO_DEFAULTS: ResourceList = {"cpu": parse_quantity("100m"), "memory": parse_quantity("200Mi")}
WHOLE_POD = "spec.resources"  # names the status of pod-level resources among the containers', as no container can be


class ContainerStatus(Model):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    restart_count: int = 0


def add_resources(first: ResourceList, second: ResourceList) -> ResourceList:
    return first | {name: Quantity(first.get(name, 0) + amount) for name, amount in second.items()}


def larger(first: ResourceList, second: ResourceList) -> ResourceList:
    if not second or first == second:  # as is usual
        return first.copy()
    return first | {name: max(first.get(name, amount), amount) for name, amount in second.items()}


def peak(spec: PodSpec, amounts: Callable[[Container], ResourceList]) -> ResourceList:
    """The highest sum of `amounts` over containers that run at once. An init container runs beside earlier sidecars."""
    running: ResourceList = {}
    starting: ResourceList = {}
    # Both change in place: a copy for each container would take quadratic time.
    for container in spec.init_containers:
        for name, amount in amounts(container).items():
            together = Quantity(running.get(name, 0) + amount)
            starting[name] = max(starting.get(name, together), together)
            if container.is_sidecar:
                running[name] = together
    for container in spec.containers:
        for name, amount in amounts(container).items():
            running[name] = Quantity(running.get(name, 0) + amount)
    return larger(running, starting)


def container_requests(container: Container) -> ResourceList:
    """The container's requests, where a missing request defaults to the limit."""
    return container.resources.limits | container.resources.requests


def pod_level_requests(spec: PodSpec) -> ResourceList:
    """The requests in `spec.resources`, as the API server defaults them.

    Under a pod-level limit, a missing request defaults to the containers' sum, or failing that to the limit.
    """
    if spec.resources is None:
        return {}
    requests = spec.resources.requests
    if spec.resources.limits:
        summed = {name: amount for name, amount in peak(spec, container_requests).items() if name in _NON_ZERO_DEFAULTS}
        requests = spec.resources.limits | summed | requests
    return {
        name: amount for name, amount in requests.items() if name in _NON_ZERO_DEFAULTS or name.startswith("hugepages-")
    }


def with_pod_level_defaults(spec: PodSpec) -> PodSpec:
    """Fills in CPU and memory in a `spec.resources` that is not empty, as an API server does from 1.37.

    A missing request is the containers' sum. A missing limit is too, if all have one, but no less than the request.
    """
    if not (spec.resources and (spec.resources.requests or spec.resources.limits)):
        return spec
    containers = spec.init_containers + spec.containers
    summed, summed_limits = peak(spec, container_requests), peak(spec, lambda each: each.resources.limits)
    requests, limits = dict(spec.resources.requests), dict(spec.resources.limits)
    for name in _NON_ZERO_DEFAULTS:
        if name in (defaults := limits | summed):
            requests.setdefault(name, defaults[name])
        if name in summed_limits and all(name in each.resources.limits for each in containers):
            limits.setdefault(name, max(requests[name], summed_limits[name]))
    return replace(spec, resources=Resources(requests, limits))


def scored_without_sidecars(spec: PodSpec) -> ResourceList:
    """`Requests.scored_on_node` as kube-scheduler 1.31 has it, which does not add sidecars to the other containers."""
    running: ResourceList = {}
    for container in spec.containers:
        running = add_resources(running, _NON_ZERO_DEFAULTS | container_requests(container))
    sidecars: ResourceList = {}
    for container in spec.init_containers:
        own = {name: amount for name, amount in container_requests(container).items() if name in _NON_ZERO_DEFAULTS}
        together = add_resources(sidecars, own)
        running = larger(running, _NON_ZERO_DEFAULTS | together)
        sidecars = together if container.is_sidecar else sidecars
    return add_resources(running, spec.overhead)


class Requests(NamedTuple):
    actual: ResourceList
    scored_on_node: ResourceList  # with the non-zero defaults that scoring uses
    scored_incoming: ResourceList  # the same, but kube-scheduler 1.34 leaves pod-level requests out here


def pod_requests(spec: PodSpec, statuses: tuple[ContainerStatus, ...], resize_infeasible: bool) -> Requests:
    """The pod's requests for filtering and scoring. During an in-place resize, the larger of old and new counts."""
    granted = {
        status.name: larger(status.resources.requests, status.allocated_resources)
        for status in statuses
        if status.resources is not None
    }
    for container in spec.init_containers:
        if not container.is_sidecar:
            granted.pop(container.name, None)

    def effective(container: Container) -> ResourceList:
        if container.name not in granted:
            return container_requests(container)
        return larger({} if resize_infeasible else container_requests(container), granted[container.name])

    pod_level = pod_level_requests(spec)
    if WHOLE_POD in granted:
        resized = larger({} if resize_infeasible else pod_level, granted[WHOLE_POD])
        pod_level = {name: resized[name] for name in pod_level if name in resized}
    requests = add_resources(peak(spec, effective) | pod_level, spec.overhead)

    containers = spec.init_containers + spec.containers
    states_both = all(_NON_ZERO_DEFAULTS.keys() <= each.resources.requests.keys() for each in containers)
    if states_both and not (pod_level or resize_infeasible):
        return Requests(requests, requests, requests)  # no default applies

    def scored(defaults: ResourceList, own: ResourceList) -> ResourceList:
        return add_resources(peak(spec, lambda container: defaults | effective(container)) | own, spec.overhead)

    incoming = scored(_NON_ZERO_DEFAULTS, {})
    unrequested = {name: amount for name, amount in _NON_ZERO_DEFAULTS.items() if name not in requests}
    return Requests(requests, scored(unrequested, pod_level) if pod_level else incoming, incoming)
