"""What the agent must write for a running pod."""

from msgspec.structs import replace

from berth.kube.pod import Pod
from berth.kube.pod_resources import container_requests, larger
from berth.kube.pod_spec import Container, Resources
from berth.kube.quantity import scheduler_units
from berth.limits.budget import opts_in, shared_budget
from berth.limits.stock import summed_limits


def enforced_limits(pod: Pod) -> dict[str, int]:
    """In millicores and bytes, with overhead. Leaves out what the kubelet limits itself.

    During a resize each container counts with the larger of what it has and what it is to get. So the budget rises
    before the kubelet raises a container, and falls only after it has lowered one.
    """
    spec, (statuses, infeasible) = pod.shape.spec, pod.shape.resize
    if pod.finished or not opts_in(spec, pod.metadata.annotations):
        return {}
    running = {status.name: status.resources for status in statuses if status.resources}

    def resizing(container: Container) -> Container:
        if (has := running.get(container.name)) is None:
            return container
        asks = Resources() if infeasible else Resources(container_requests(container), container.resources.limits)
        return replace(
            container, resources=Resources(larger(asks.requests, has.requests), larger(asks.limits, has.limits))
        )

    shared = shared_budget(spec, pod.metadata.annotations).limits.keys() - summed_limits(spec).keys()
    widest = replace(
        spec,
        containers=tuple(map(resizing, spec.containers)),
        init_containers=tuple(map(resizing, spec.init_containers)),
    )
    limits, overhead = (
        scheduler_units(shared_budget(widest, pod.metadata.annotations).limits),
        scheduler_units(spec.overhead),
    )
    return {name: amount + overhead.get(name, 0) for name, amount in limits.items() if name in shared}
