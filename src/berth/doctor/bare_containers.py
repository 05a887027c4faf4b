"""Pods that have no pod-level limit, because only some of their containers have limits."""

from collections.abc import Iterator

from berth.cluster.owners import owner_ref
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.pod import MIRROR, Pod
from berth.kube.quantity import quantity_text
from berth.limits.shared_limit import OPT_IN, opts_in, shared_limit_of
from berth.limits.stock import limits_of, summed_limits
from berth.reason import some_of


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    pods = (pod for pod in cluster.in_order(Pod) if not (pod.finished or MIRROR in pod.metadata.annotations))
    for owner, pod in {owner_ref(cluster, pod) or pod.ref: pod for pod in pods}.items():
        spec = pod.shape.spec
        if len(spec.containers + spec.init_containers) < 2 or opts_in(spec, pod.metadata.annotations):
            continue
        limits = shared_limit_of(spec, {OPT_IN: "true"}).limits
        if lost := sorted(limits.keys() - summed_limits(spec).keys()):
            unlimited = [
                each for each in spec.init_containers + spec.containers if not limits_of(each).keys() >= set(lost)
            ]
            names = some_of([each.name for each in unlimited])
            message = f"Its pods have no pod-level {' or '.join(lost)} limit, because there is none on {names}."
            shared = " and ".join(f"{quantity_text(limits[name])} of {name}" for name in lost)
            fix = (
                f"Give every container a limit. Or, if all of them together fit in {shared}, annotate the pod with "
                f'{OPT_IN}: "true", which needs Berth\'s limits webhook or agent.'
            )
            is_system_pod = pod.metadata.namespace.startswith(("kube-system", "openshift-"))
            # CPU limits are often left out on purpose, and an init container ends before the app starts.
            is_risky = not is_system_pod and any(
                "memory" in lost and "memory" not in limits_of(each)
                for each in unlimited
                if each.is_sidecar or each in spec.containers
            )
            yield Finding("pod-unlimited", Severity.WARNING if is_risky else Severity.INFO, owner, message, fix)
