"""Pods that are unlimited although some of their containers are limited."""

from collections.abc import Iterator

from berth.cluster.owners import owner_ref
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.pod import MIRROR, Pod
from berth.kube.quantity import quantity_text
from berth.limits.budget import OPT_IN, opts_in, shared_budget
from berth.limits.stock import limits_of, summed_limits
from berth.reason import some_of


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    pods = (pod for pod in cluster.in_order(Pod) if not (pod.finished or MIRROR in pod.metadata.annotations))
    for owner, pod in {owner_ref(cluster, pod) or pod.ref: pod for pod in pods}.items():
        spec = pod.shape.spec
        if len(spec.containers + spec.init_containers) < 2 or opts_in(spec, pod.metadata.annotations):
            continue
        budget = shared_budget(spec, {OPT_IN: "true"}).limits
        if lost := sorted(budget.keys() - summed_limits(spec).keys()):
            bare = [each for each in spec.init_containers + spec.containers if not limits_of(each).keys() >= set(lost)]
            names = some_of([each.name for each in bare])
            message = f"Its pods have no {' or '.join(lost)} limit as a whole, for want of one on {names}."
            shared = " and ".join(f"{quantity_text(budget[name])} of {name}" for name in lost)
            fix = (
                f"Give every container a limit. Or, if all of them together fit in {shared}, annotate the pod with "
                f'{OPT_IN}: "true", which needs Berth\'s limits webhook or agent.'
            )
            is_platforms = pod.metadata.namespace.startswith(("kube-system", "openshift-"))
            # CPU is often left free on purpose, and an init container ends before the app starts.
            is_risky = not is_platforms and any(
                "memory" in lost and "memory" not in limits_of(each)
                for each in bare
                if each.is_sidecar or each in spec.containers
            )
            yield Finding("pod-unlimited", Severity.WARNING if is_risky else Severity.INFO, owner, message, fix)
