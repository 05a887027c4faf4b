"""The limit that an opted-in pod's containers share."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.kube.meta import Labels
from berth.kube.pod import MIRROR
from berth.kube.pod_resources import container_requests, peak
from berth.kube.pod_spec import PodSpec
from berth.kube.quantity import Quantity, ResourceList, parse_quantity, quantity_text
from berth.limits.stock import SHAREABLE, QoS, limits_of, qos_class
from berth.reason import Reason

OPT_IN = "berth.dev/share-burstable-limits"
WRITTEN = "berth.dev/shared-limits"  # repeats the `spec.resources.limits` that Berth wrote, to tell them from a user's


@dataclass
class Budget:
    limits: ResourceList = field(default_factory=dict)  # without overhead; empty if the pod is left alone
    warnings: list[Reason] = field(default_factory=list)


def opts_in(spec: PodSpec, annotations: Labels) -> bool:
    return spec.share_burstable_limits or annotations.get(OPT_IN) == "true"


def without_own_stanza(spec: PodSpec, annotations: Labels) -> PodSpec:
    """Limits that no longer match the annotation have been edited, and are the user's."""
    try:
        pairs = (entry.partition("=") for entry in annotations.get(WRITTEN, "").split(","))
        written = {name: parse_quantity(amount) for name, _, amount in pairs}
    except ValueError:
        return spec
    limits = spec.resources.limits if spec.resources else {}
    # The API server copies the containers' hugepages up.
    is_own = written == {name: amount for name, amount in limits.items() if name in SHAREABLE}
    return replace(spec, resources=None) if is_own else spec


def shared_budget(spec: PodSpec, annotations: Labels) -> Budget:
    if not opts_in(spec, annotations):
        if annotations.get(OPT_IN, "false") == "false":
            return Budget()
        return _left_alone("opt-in-not-true", f'its {OPT_IN} annotation is neither "true" nor "false"')
    if spec.resources is not None:
        return _left_alone("has-pod-resources", "it has its own spec.resources")
    if "windows" in (spec.os and spec.os.name, spec.node_selector.get("kubernetes.io/os")):
        return _left_alone("windows-pod", "it is a Windows pod")
    if MIRROR in annotations:
        return _left_alone("static-pod", "it is a static pod")
    if qos_class(spec) is QoS.GUARANTEED:
        return _left_alone("guaranteed-pod", "it is Guaranteed, so every container is limited already")
    budget = Budget()
    for resource in SHAREABLE:
        _add_resource(spec, resource, budget)
    return budget if budget.limits else _left_alone("no-limit-to-share", "no app container or sidecar has a limit")


def _left_alone(code: str, why: str) -> Budget:
    return Budget(warnings=[Reason(code, f"no limit is shared: {why}")])


def _add_resource(spec: PodSpec, resource: str, budget: Budget) -> None:
    apps = sum(limits_of(each).get(resource, 0) for each in spec.containers)
    sidecars = sum(limits_of(each).get(resource, 0) for each in spec.init_containers if each.is_sidecar)
    if not apps + sidecars:
        return
    starting, requested = peak(spec, limits_of)[resource], peak(spec, container_requests)[resource]
    limit = budget.limits[resource] = max(starting, requested)
    amount = quantity_text(limit)
    if limit > apps + sidecars:
        code, floor = ("init", "an init container's limit") if limit == starting else ("requests", "the pod's requests")
        message = (
            f"the {resource} budget is raised from {quantity_text(Quantity(apps + sidecars))} to {amount} by {floor}"
        )
        budget.warnings.append(Reason(f"budget-raised-by-{code}", message))
    if not apps:
        message = f"only a sidecar limits {resource}, so the whole pod is held to {amount}"
        budget.warnings.append(Reason("budget-from-sidecar", message, fix="Give the app container a limit too."))
