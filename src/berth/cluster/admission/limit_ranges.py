"""What a namespace's LimitRanges do to a new pod."""

from msgspec.structs import replace

from berth.kube.objects.pod_resources import container_requests, peak
from berth.kube.objects.pod_spec import Container, PodSpec, Resources
from berth.kube.objects.policy import LimitRange, LimitRangeItem
from berth.kube.quantity import ResourceList


def apply_defaults(spec: PodSpec, limit_range: LimitRange) -> PodSpec:
    limits: ResourceList = {}
    requests: ResourceList = {}
    for item in limit_range.spec.limits:
        if item.type == "Container":
            limits |= item.max | item.default
            requests |= item.min | item.max | item.default | item.default_request

    def filled(container: Container) -> Container:
        resources = Resources(requests | container_requests(container), limits | container.resources.limits)
        return replace(container, resources=resources)

    return replace(
        spec, containers=tuple(map(filled, spec.containers)), init_containers=tuple(map(filled, spec.init_containers))
    )


def violation(spec: PodSpec, limit_range: LimitRange) -> str | None:
    """Why the LimitRange would refuse the pod, or None. The spec must already have the range's defaults."""
    containers = spec.init_containers + spec.containers
    for container in containers:
        if resource := above_limit(container.resources):
            return f"container {container.name} requests more {resource} than the default limit"
    if resource := above_pod_request(spec):
        return f"the containers' default requests for {resource} come to more than the pod's own"
    own = spec.resources or Resources()
    whole = Resources(
        peak(spec, container_requests) | own.requests, peak(spec, lambda each: each.resources.limits) | own.limits
    )
    subjects = {"Container": [(f"container {each.name}", each.resources) for each in containers]}
    subjects["Pod"] = [("the pod", whole)]
    for item in limit_range.spec.limits:
        for subject, resources in subjects.get(item.type, ()):
            if problem := _out_of_range(resources, item):
                return f"{subject} {problem}"
    return None


def negative_resource(spec: PodSpec) -> str | None:
    """A resource of which a container has a negative request or limit, as a LimitRange's default can give it."""
    resources = (container.resources for container in spec.init_containers + spec.containers)
    amounts = (entry for each in resources for side in (each.requests, each.limits) for entry in side.items())
    return next((name for name, amount in amounts if amount < 0), None)


def above_limit(resources: Resources) -> str | None:
    """A resource whose request is above its limit."""
    return next((name for name, limit in resources.limits.items() if resources.requests.get(name, 0) > limit), None)


def above_pod_request(spec: PodSpec) -> str | None:
    """A resource of which the containers request more than the pod as a whole."""
    if spec.resources is None:
        return None
    return above_limit(Resources(peak(spec, container_requests), spec.resources.requests))


def _out_of_range(resources: Resources, item: LimitRangeItem) -> str | None:
    for name, least in item.min.items():
        if resources.requests.get(name, -1) < least:
            return f"requests less {name} than the minimum"
    for name, most in item.max.items():
        if name not in resources.limits or max(resources.limits[name], resources.requests.get(name, 0)) > most:
            return f"is not limited to the maximum for {name}"
    for name, ratio in item.max_limit_request_ratio.items():
        request, limit = resources.requests.get(name, 0), resources.limits.get(name, 0)
        if not request or not limit or limit * 1000 > request * ratio:
            return f"is outside the limit-to-request ratio for {name}"
    return None
