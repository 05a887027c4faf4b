"""The limit that an opted-in pod's containers share."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.kube.objects.meta import Labels
from berth.kube.objects.pod import MIRROR
from berth.kube.objects.pod_resources import container_requests, peak, pod_level_requests
from berth.kube.objects.pod_spec import PodSpec
from berth.kube.quantity import Quantity, ResourceList, quantity_text
from berth.limits.stock import SHAREABLE, QoS, limits_of, qos_class
from berth.reason import Reason

OPT_IN = "berth.dev/share-burstable-limits"
WRITTEN = "berth.dev/shared-limits"  # describes the `spec.resources` that Berth wrote, to tell it from a user's
_OS = "kubernetes.io/os"
_TOO_LARGE = 2**62 * 1000  # near where the API server caps a quantity


@dataclass
class Budget:
    limits: ResourceList = field(default_factory=dict)  # without overhead; empty if the pod is left alone
    warnings: list[Reason] = field(default_factory=list)


def opts_in(spec: PodSpec, annotations: Labels) -> bool:
    return spec.share_burstable_limits or annotations.get(OPT_IN) == "true"


def describe_stanza(spec: PodSpec) -> str:
    """Its limits, and its requests as the API server fills them in. It also copies up hugepages, which are left out."""
    parts = {"": spec.resources.limits if spec.resources else {}, "requests.": pod_level_requests(spec)}
    amounts = ((f"{side}{name}", each[name]) for side, each in parts.items() for name in SHAREABLE if each.get(name))
    return ",".join(f"{name}={quantity_text(amount)}" for name, amount in amounts)


def without_own_stanza(spec: PodSpec, annotations: Labels) -> PodSpec:
    """One that no longer matches the annotation has been edited, and is the user's."""
    if spec.resources is None or WRITTEN not in annotations:
        return spec

    def compared(description: str) -> list[str]:
        # With no requests stated, containers may have changed since.
        stated = spec.resources and spec.resources.requests
        return [entry for entry in description.split(",") if stated or not entry.startswith("requests.")]

    return replace(spec, resources=None) if compared(describe_stanza(spec)) == compared(annotations[WRITTEN]) else spec


def shared_budget(spec: PodSpec, annotations: Labels) -> Budget:
    if not opts_in(spec, annotations):
        if annotations.get(OPT_IN, "false") == "false":
            return Budget()
        return _left_alone("opt-in-not-true", f'its {OPT_IN} annotation is neither "true" nor "false"')
    if spec.resources is not None:
        return _left_alone("has-pod-resources", "it has its own spec.resources")
    if _is_for_windows(spec):
        return _left_alone("windows-pod", "it is a Windows pod")
    if MIRROR in annotations:
        return _left_alone("static-pod", "it is a static pod")
    if qos_class(spec) is QoS.GUARANTEED:
        return _left_alone("guaranteed-pod", "it is Guaranteed, so every container is limited already")
    budget = Budget()
    for resource in SHAREABLE:
        _add_resource(spec, resource, budget)
    if any(amount >= _TOO_LARGE for amount in budget.limits.values()):
        return _left_alone("no-limit-to-share", "its limits come to more than any node has")
    return budget if budget.limits else _left_alone("no-limit-to-share", "no app container or sidecar has a limit")


def _is_for_windows(spec: PodSpec) -> bool:
    required = spec.affinity and spec.affinity.node_affinity and spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    on_linux = (all(each.accepts("linux") for each in term.match_expressions if each.key == _OS) for term in terms)
    return "windows" in (spec.os and spec.os.name, spec.node_selector.get(_OS)) or (bool(terms) and not any(on_linux))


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
