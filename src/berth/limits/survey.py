"""The limit in force on every pod and template, and the cgroups that carry it."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from berth.cluster.admission.pods import admission_refused
from berth.cluster.scheduler_config import SchedulerConfig
from berth.config.input import Input
from berth.errors import InputError
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_resources import container_requests, pod_requests
from berth.kube.objects.pod_spec import Container, PodSpec
from berth.kube.objects.policy import LimitRange
from berth.kube.quantity import ResourceList, scheduler_units
from berth.limits.cgroup_values import cgroupfs_path, quota, shares
from berth.limits.native import native_limits
from berth.limits.review import Reviewer
from berth.limits.shared_limit import opts_in, shared_limit_of, without_berths_resources
from berth.limits.stock import QoS, limits_of, qos_class, stated, summed_limits
from berth.limits.subjects import Subjects, about
from berth.limits.suggestions import METHOD, Advisor, Suggestion
from berth.progress import Progress, reporting, silent
from berth.reason import Reason

OOM_NOTE = (
    "When a pod runs out of shared memory, the kernel picks the container to kill. It need not be the one that overran."
)
Source = Literal["shared-native", "shared-agent", "shared", "pod", "containers"]


class Cgroup(Struct, rename="camel", gc=False):
    name: str
    cpu_quota_micros: int | None  # in each period of 100 ms
    cpu_shares: int
    memory_bytes: int | None


class ContainerLimits(Struct, rename="camel", gc=False):
    name: str
    role: Literal["app", "sidecar", "init"]
    shares: list[str]  # the resources for which it has no limit but the pod's
    cgroup: Cgroup


class PodLimits(Struct, rename="camel"):
    pod: str
    kind: str
    cpu_millis: int | None
    memory_bytes: int | None
    qos: QoS
    source: Source | None
    cgroup: Cgroup
    containers: list[ContainerLimits]


class Survey(Struct, rename="camel", kw_only=True):
    api_version: str = "berth.dev/v1alpha1"
    kind: str = "Limits"
    pods: list[PodLimits]
    suggestions: list[Suggestion] | None = None  # unless they are asked for
    method: str | None = None  # of the suggestions
    note: str = OOM_NOTE
    warnings: list[Reason]
    input: Input = field(default_factory=Input)


def survey(
    subjects: Subjects, config: SchedulerConfig | None = None, suggest: bool = False, progress: Progress = silent
) -> Survey:
    """`config` has the Kubernetes version. Whatever that is, a `spec.resources` is taken as it is written."""
    reviewer = Reviewer.of(subjects, config)
    cluster, admission, ranges = reviewer.cluster, reviewer.admission, defaultdict(list)
    for each in cluster.in_order(LimitRange):
        ranges[each.metadata.namespace].append(each)
    result = Survey(pods=[], warnings=subjects.inventory.warnings + subjects.warnings)
    latest = {(each.pod.key, each.kind): each for each in subjects.by_document.values()}
    known: dict[tuple[object, ...], tuple[PodLimits, list[Reason]]] = {}  # replicas differ only in their names
    refs = {each.ref for each in latest.values()}
    for _, subject in reporting(progress, "Working out limits", sorted(latest.items())):
        try:
            plain = without_berths_resources(subject.pod.shape.spec, subject.pod.metadata.annotations)
            is_native = plain is not subject.pod.shape.spec
            pod = replace(subject.pod, shape=subject.pod.shape.with_spec(plain)) if is_native else subject.pod
            is_opted = opts_in(plain, pod.metadata.annotations)
            if is_opted and not subject.is_running and reviewer.is_worked_out_again(subject):
                pod = admission.admit_injected(pod, subject.owner_or_self)
            else:
                pod = admission.admit(pod)
        except ValueError as error:
            field = "".join(f"{step}." for step in subject.path)
            if not subject.is_stored:
                raise InputError(f"{subject.source}: {subject.ref}: {field}{error}") from None
            result.warnings += about(subject, [admission_refused(f"{field}{error}", subject.ref, "Correct the field.")])
            continue
        alike = pod.shape, is_native, pod.admitted, *pod.metadata.annotations.items()
        if alike not in known:
            qos = qos_class(pod.shape.spec, cluster.scheduler_config.has("PodLevelResourcesFixKubeletQOSClass"))
            known[alike] = _limits_of(pod, qos, is_native, ranges[pod.metadata.namespace])
        entry, warnings = known[alike]
        path = cgroupfs_path(entry.qos, pod.metadata.uid if subject.kind == "Pod" and pod.metadata.uid else "<uid>")
        result.pods.append(replace(entry, pod=pod.key, kind=subject.kind, cgroup=replace(entry.cgroup, name=str(path))))
        if subject.owner_or_self == subject.ref or subject.owner_or_self not in refs:  # an old revision cannot be fixed
            warnings = reviewer.review(subject) + warnings
        result.warnings += about(subject, warnings + ([pod.refusal] if pod.refusal else []))
    if suggest:
        result.suggestions, result.method = Advisor(reviewer).suggest(latest.values()), METHOD
    return result


def _limits_of(pod: Pod, qos: QoS, is_native: bool, ranges: list[LimitRange]) -> tuple[PodLimits, list[Reason]]:
    """The entry has no names yet."""
    spec = pod.shape.spec
    shared = shared_limit_of(spec, pod.metadata.annotations)
    source: Source | None
    warnings = []
    if not shared.limits.keys() <= summed_limits(spec).keys():
        source = "shared-native" if is_native else "shared-agent" if pod.admitted else "shared"
        limits, refusals = shared.limits, native_limits(spec, pod.metadata.annotations, ranges).warnings
        warnings = [
            Reason(each.code, f"only the agent can enforce its shared limit: {each.message.partition(': ')[2]}")
            for each in refusals
            if each.code == "limit-range-refuses" and source != "shared-native"
        ]
    else:
        own = stated(spec.resources.limits if spec.resources else {})
        limits = summed_limits(spec) | own
        source = "pod" if own else "containers" if limits else None
    amounts, overhead = scheduler_units(limits), scheduler_units(spec.overhead)
    whole = {name: amount + overhead.get(name, 0) for name, amount in amounts.items()}
    cgroup = _cgroup("", whole, pod_requests(spec, (), False).actual)
    entry = PodLimits("", "", amounts.get("cpu"), amounts.get("memory"), qos, source, cgroup, _containers(spec, limits))
    return entry, warnings


def _containers(spec: PodSpec, pod_limits: ResourceList) -> list[ContainerLimits]:
    def describe(container: Container, role: Literal["app", "sidecar", "init"]) -> ContainerLimits:
        own, requests = limits_of(container), container_requests(container)
        if spec.resources:
            # with no request, the kubelet takes the CPU weight from the pod's limit
            requests = stated(spec.resources.limits) | requests
        cgroup = _cgroup(container.name, scheduler_units(own), requests)
        return ContainerLimits(container.name, role, [name for name in sorted(pod_limits) if name not in own], cgroup)

    starting = [describe(each, "sidecar" if each.is_sidecar else "init") for each in spec.init_containers]
    return starting + [describe(each, "app") for each in spec.containers]


def _cgroup(name: str, limits: dict[str, int], requests: ResourceList) -> Cgroup:
    cpu = limits.get("cpu")
    return Cgroup(name, cpu and quota(cpu), shares(requests.get("cpu", 0)), limits.get("memory"))
