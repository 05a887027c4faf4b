"""Pods that have no pod-level limit, because only some of their containers have limits."""

from collections.abc import Iterator

from berth.cluster.owners import controller_of
from berth.cluster.patches import annotation_patch
from berth.cluster.state import Cluster
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.autoscaling import VerticalPodAutoscaler
from berth.kube.objects.pod import MIRROR, Pod
from berth.kube.quantity import quantity_text
from berth.limits.shared_limit import OPT_IN, opts_in, shared_limit_of
from berth.limits.stock import limits_of, summed_limits
from berth.reason import some_of


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    by_workload = check_context.pods_by_workload(lambda pod: not (pod.finished or MIRROR in pod.metadata.annotations))
    resized = {
        vpa.target for vpa in cluster.in_order(VerticalPodAutoscaler) if vpa.changes_pods and vpa.resizes_in_place
    }
    for workload, pods in by_workload.items():
        if finding := _judge(cluster, workload, pods[-1], workload in resized):
            yield finding.affecting(cluster, pods)


def _judge(cluster: Cluster, workload: str, pod: Pod, is_resized: bool) -> Finding | None:
    spec = pod.shape.spec
    containers = spec.init_containers + spec.containers
    if len(containers) < 2 or opts_in(spec, pod.metadata.annotations):
        return None
    limits = shared_limit_of(spec, {OPT_IN: "true"}).limits
    if not (lost := sorted(limits.keys() - summed_limits(spec).keys())):
        return None
    unlimited = [each for each in containers if not limits_of(each).keys() >= set(lost)]
    is_system_pod = pod.metadata.namespace.startswith(("kube-system", "openshift-"))
    # CPU limits are often left out on purpose, and an init container ends before the app starts.
    is_risky = not is_system_pod and any(
        "memory" in lost and "memory" not in limits_of(each)
        for each in unlimited
        if each.is_sidecar or each in spec.containers
    )
    severity, resources = Severity.WARNING if is_risky else Severity.INFO, " or ".join(lost)
    app_limits = _app_limits(cluster, pod)
    if app_limits.isdisjoint(lost):
        # Sharing would squeeze the app into its sidecar's limit. The words suit every workload with that sidecar.
        limited = some_of([each.name for each in containers if limits_of(each).keys() & set(lost)])
        message = f"The pods have no pod-level {resources} limit: {limited} has one, but the app's container has none."
        fix = "Nothing, if that is meant. Otherwise give every container a limit."
        return Finding("pod-unlimited", severity, workload, message, fix)
    names = some_of([each.name for each in unlimited])
    message = f"The pods have no pod-level {resources} limit, because there is none on {names}."
    if is_resized or not app_limits.issuperset(lost):  # the webhook would stop a resize in place
        return Finding("pod-unlimited", severity, workload, message, "Give every container a limit.")
    shared = " and ".join(f"{quantity_text(limits[name])} of {name}" for name in lost)
    fix = (
        f"Give every container a limit. Or, if all of them together fit in {shared}, annotate the pod template with "
        f'{OPT_IN}: "true", which needs Berth\'s limits webhook or agent.'
    )
    # The webhook acts only when a pod is created, so annotating one that exists would only hide the finding.
    patch = annotation_patch(cluster, pod, {OPT_IN: "true"}) if pod.metadata.controller else None
    return Finding("pod-unlimited", severity, workload, message, fix, patch)


def _app_limits(cluster: Cluster, pod: Pod) -> set[str]:
    """The resources that the first container of the pod's template limits. A mesh may inject its proxy before that."""
    containers, owner = pod.shape.spec.containers, controller_of(cluster, pod)
    written = (owner.spec.template.spec.containers if owner else ()) or containers
    return {name for each in containers if each.name == written[0].name for name in limits_of(each)}
