"""Shared and pod-level limits that have no effect, or that a sidecar or a VerticalPodAutoscaler works against."""

from collections.abc import Iterator

from berth.cluster.admission.injected import container_names
from berth.cluster.admission.pods import PodAdmission
from berth.cluster.admission.workloads.missing import active_workloads
from berth.cluster.owners import workload_of
from berth.cluster.state import Cluster
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity, workload_ref
from berth.kube.injectors import INJECTED_CONTAINERS
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace
from berth.kube.objects.workloads import Job, OtherWorkload
from berth.limits.opt_in import misplaced_on_namespace, misplaced_on_workload
from berth.limits.review import Reviewer
from berth.limits.shared_limit import OPT_IN, WRITTEN
from berth.limits.subjects import Subject, template_subject
from berth.reason import Reason

_TEMPLATE = ("spec", "template")
_HARMLESS = ("every-container-limited", "guaranteed-pod", "has-pod-resources", "sidecars-unknown")
_ONLY_IN_LIMITS = ("budget-raised-by-init", "budget-raised-by-requests")  # they explain a figure that it prints


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster, wanted = check_context.cluster, check_context.namespaces
    reviewer = reviewer_of(cluster)
    for namespace in cluster.in_order(Namespace):
        if wanted is None or namespace.name in wanted:
            yield from (_finding(each, namespace.ref) for each in misplaced_on_namespace(namespace))
    for subject, misplaced in _subjects(check_context):
        for reason in (*misplaced, *reviewer.review(subject)):
            if reason.code not in _ONLY_IN_LIMITS:
                is_pod = subject.kind == "Pod"
                finding = _finding(reason, workload_ref(cluster, subject.pod) if is_pod else subject.owner_or_self)
                finding.workloads = (finding.object,)
                yield finding.affecting(cluster, reviewer.pods_of.get(finding.object, ()))


def reviewer_of(cluster: Cluster) -> Reviewer:
    has_native = cluster.scheduler_config.has("PodLevelResources")
    return Reviewer(cluster, PodAdmission(cluster), list(cluster.all(Pod).values()), has_native)


def _subjects(check_context: CheckContext) -> Iterator[tuple[Subject, list[Reason]]]:
    """Each template that states a pod-level limit or tries to, and each pod that has none or opts in without it.

    Each comes with any opt-in that is misplaced.
    """
    cluster, wanted, opted = check_context.cluster, check_context.namespaces, set()
    for workload in active_workloads(cluster):
        template = workload.spec.template
        has_ended = isinstance(workload, Job) and any(
            each.type in ("Complete", "Failed") and each.status == "True" for each in workload.status.conditions
        )
        if template.spec.containers and not has_ended and (wanted is None or workload.metadata.namespace in wanted):
            is_opted = template.spec.share_burstable_limits or OPT_IN in template.metadata.annotations
            above = [workload.metadata]
            misplaced = [] if is_opted else [*misplaced_on_workload(workload.ref, _TEMPLATE, template.metadata, above)]
            if is_opted:
                opted.add(workload.ref)
            if is_opted or misplaced or template.spec.resources:
                subject = template_subject(workload.ref.partition("/")[0], workload, template, _TEMPLATE)
                yield subject._replace(is_built_in=workload.api_version == "apps/v1"), misplaced
    for pod in _distinct_pods(check_context):
        meta = pod.metadata
        owner = workload_of(cluster, pod)
        subject = Subject("Pod", pod, (), "", pod.admitted)
        if (
            WRITTEN in meta.annotations
            and not subject.is_running
            and container_names(pod.shape.spec) & INJECTED_CONTAINERS
        ):
            continue  # loading has injected it and filled in its requests, so what was rendered is no longer known
        if owner is None or isinstance(owner, OtherWorkload):
            is_opted = pod.shape.spec.share_burstable_limits or owner is not None
            yield subject, [] if is_opted else [*misplaced_on_workload(workload_ref(cluster, pod), (), meta)]
        elif OPT_IN in meta.annotations and owner.ref not in opted:
            yield subject, []


def _distinct_pods(check_context: CheckContext) -> Iterator[Pod]:
    """The first unfinished one of each controller's pods that have the same shape and opt-in, and each bare pod."""
    seen = set[object]()
    for run in check_context.replica_runs():
        owner = (found.uid or found.name) if (found := run[0].metadata.controller) else None
        for pod in run:
            key = pod.key if owner is None else (owner, pod.shape, pod.metadata.annotations.get(OPT_IN))
            if key not in seen and not pod.finished:
                seen.add(key)
                yield pod


def _finding(reason: Reason, ref: str) -> Finding:
    finding = Finding.of(reason.code, Severity.INFO if reason.code in _HARMLESS else Severity.WARNING, reason)
    return Finding(finding.check, finding.severity, ref, finding.message, finding.fix, finding.patch)
