"""Finds the workloads that draining one node would take down, and the running Jobs that it would kill."""

from collections.abc import Iterator

from berth.cluster.state import Cluster
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.eviction_harm import JOB_FIX, Harm, fails_job, failures_of_job, harm_of
from berth.disruption.policy import EvictionPolicy
from berth.disruption.start_first_rules import START_FIRST
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.pod import Pod

# Each text is the same for every workload, so that they merge into one finding. Each can still be silenced alone.
_ONE_POD = (
    "There is only one ready pod, so draining its node leaves none until the replacement is ready.",
    f'Add a replica and a PodDisruptionBudget. For a Deployment that may run twice, {START_FIRST}: "true" makes '
    "Berth's drains start the replacement first. `berth upgrade plan` says how long each outage lasts.",
)
_ONE_NODE = (
    "All ready pods are on one node and no PodDisruptionBudget keeps one, so `kubectl drain` evicts them at once.",
    "Add a PodDisruptionBudget with maxUnavailable: 1, and spread the pods over nodes.",
)
_FAILS = ("A drain would kill a running pod, and that may fail its Job.", JOB_FIX)
_STARTS_OVER = ("A drain would kill a running pod, and its Job would start that work over.", JOB_FIX)


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    simulator = DrainSimulator(cluster, EvictionPolicy(), check_context.now)
    for workload, pods in sorted(check_context.pods_by_workload(_serves).items()):
        harm = harm_of(cluster, pods[0])
        if harm is Harm.KILLED and (exposed := [pod for pod in pods if _may_be_killed(simulator, pod)]):
            is_retried = fails_job(cluster, exposed[0], failures_of_job(cluster, exposed[0]) + 1) is False
            texts = _STARTS_OVER if is_retried else _FAILS
            yield _finding(cluster, "drain-kills-job", workload, exposed, texts, is_mild=is_retried)
        elif harm is Harm.RESTARTED and len({pod.node_name for pod in pods}) == 1 and _may_go(simulator, pods):
            yield _finding(cluster, "drain-causes-outage", workload, pods, _ONE_NODE if pods[1:] else _ONE_POD)


def _serves(pod: Pod) -> bool:
    return pod.ready and pod.occupies_node and not pod.terminating and not pod.is_daemon


def _may_go(simulator: DrainSimulator, pods: list[Pod]) -> bool:
    """Budgets that refuse have their own check. A do-not-disrupt annotation only puts the outage off."""
    return simulator.pdbs.may_evict_all(pods) and not simulator.start_first.applies(pods[0])


def _may_be_killed(simulator: DrainSimulator, pod: Pod) -> bool:
    return simulator.pdbs.may_evict(pod) and not any(
        simulator.policy.pod_blockers(simulator.cluster, pod, simulator.now)
    )


def _finding(
    cluster: Cluster, check: str, workload: str, pods: list[Pod], texts: tuple[str, str], is_mild: bool = False
) -> Finding:
    namespace = pods[0].metadata.namespace
    is_platforms = namespace == "kube-system" or namespace.startswith("openshift-")
    severity = Severity.INFO if is_mild or is_platforms else Severity.WARNING
    return Finding(check, severity, workload, *texts).affecting(cluster, pods)
