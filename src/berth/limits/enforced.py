"""The limits that the node agent must write to a running pod's cgroup."""

from collections.abc import Callable

from msgspec.structs import replace

from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_resources import container_requests, larger
from berth.kube.objects.pod_spec import Container, PodSpec, Resources
from berth.kube.quantity import scheduler_units
from berth.limits.shared_limit import opts_in, shared_limit_of
from berth.limits.stock import summed_limits


def enforced_limits(pod: Pod) -> dict[str, int]:
    """The pod's shared limits in millicores and bytes, with overhead, apart from those that the kubelet sets itself.

    During a resize each container counts with the larger of what it has and what it is to get. So the limit rises
    before the kubelet raises a container, and falls only after it has lowered one.
    """
    spec, (statuses, infeasible) = pod.shape.spec, pod.shape.resize
    if pod.finished or not opts_in(spec, pod.metadata.annotations):
        return {}
    running = {status.name: status.resources for status in statuses if status.resources}

    def widest(container: Container) -> Resources:
        asks = Resources(container_requests(container), container.resources.limits)
        has = running.get(container.name, asks)
        return has if infeasible else Resources(larger(asks.requests, has.requests), larger(asks.limits, has.limits))

    as_it_runs = _with_resources(spec, lambda container: running.get(container.name, container.resources))
    by_kubelet = summed_limits(spec).keys() & summed_limits(as_it_runs).keys()
    shared, overhead = (
        shared_limit_of(_with_resources(spec, widest), pod.metadata.annotations),
        scheduler_units(spec.overhead),
    )
    amounts = scheduler_units(shared.limits).items()
    return {name: amount + overhead.get(name, 0) for name, amount in amounts if name not in by_kubelet}


def _with_resources(spec: PodSpec, resources_of: Callable[[Container], Resources]) -> PodSpec:
    def changed(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(each, resources=resources_of(each)) for each in containers)

    return replace(spec, containers=changed(spec.containers), init_containers=changed(spec.init_containers))
