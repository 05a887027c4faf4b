"""What an eviction costs a pod's workload, and how to avoid that. Upgrades and the doctor share these rules."""

from enum import StrEnum

from berth.cluster.autoscalers import autoscaler_of
from berth.cluster.owners import controller_of, workload_of
from berth.cluster.pdb_status import budgets_of, pods_under
from berth.cluster.state import Cluster
from berth.disruption.drain_facts import facts_of
from berth.disruption.start_first_rules import lasting_refusal, passing_refusal
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import Deployment, Job, Scalable
from berth.kube.well_known import SAFE_TO_EVICT

JOB_FIX = f"Let it finish first. With {SAFE_TO_EVICT}=false on its pods, Berth leaves their nodes until then."
LOST_FIX = "Give it a controller, or create it again afterwards."


class Harm(StrEnum):
    RESTARTED = "restarted"  # its workload lacks it until the replacement is ready
    KILLED = "killed"  # it runs to completion, so its work is lost
    LOST = "lost"  # nothing creates it again


def harm_of(cluster: Cluster, pod: Pod) -> Harm | None:
    """None for a pod that stays on its node, or that nobody misses."""
    facts = facts_of(cluster, pod)
    if not facts.must_leave or facts.is_placeholder or pod.finished:
        return None
    if (operator := facts.operator) and (operator.bound_to_node or _is_covered_by_operator(cluster, pod)):
        return None
    if facts.is_bare:
        return Harm.LOST
    if facts.workload:
        return Harm.RESTARTED
    ends_by_itself = pod.shape.spec.restart_policy in ("Never", "OnFailure") and not _is_virtual_machine(pod)
    is_of_job = (owner := pod.metadata.controller) and owner.kind == "Job"
    return Harm.KILLED if is_of_job or ends_by_itself else Harm.RESTARTED


def _is_virtual_machine(pod: Pod) -> bool:
    return (owner := pod.metadata.controller) is not None and owner.kind == "VirtualMachineInstance"


def _is_covered_by_operator(cluster: Cluster, pod: Pod) -> bool:
    """Whether it is a virtual machine that migrates, or one of a storage cluster's Deployments of one pod each."""
    if _is_virtual_machine(pod):
        return bool(budgets_of(cluster, pod))  # KubeVirt gives a budget to those that it migrates
    workload = workload_of(cluster, pod)
    if not (isinstance(workload, Deployment) and workload.spec.replicas == 1):
        return False
    peers = (each for budget in budgets_of(cluster, pod) for each in pods_under(cluster, budget))
    return any(each.ready and each.key != pod.key for each in peers)


def failures_of_job(cluster: Cluster, pod: Pod) -> int:
    return job.status.failed if isinstance(job := controller_of(cluster, pod), Job) else 0


def fails_job(cluster: Cluster, pod: Pod, failures: int) -> bool | None:
    """Whether the pod's eviction fails its Job, which then has so many failed pods. None if the input does not tell."""
    if not isinstance(job := controller_of(cluster, pod), Job):
        return None
    per_index = job.spec.backoff_limit_per_index
    if per_index is None:
        counted: bool | None = failures > job.spec.backoff_limit
    else:  # which indexes have failed before is not read
        counted = True if per_index == 0 else None if failures > per_index else False
    by_action = {"Ignore": False, "Count": counted, "FailJob": True, "FailIndex": True}
    possible = set()
    for rule in job.spec.pod_failure_policy.rules if job.spec.pod_failure_policy else ():
        if any(each.type == "DisruptionTarget" and each.status in ("", "True") for each in rule.on_pod_conditions):
            counted = by_action.get(rule.action)
            break
        if not rule.on_pod_conditions:  # it may match the exit code
            possible.add(by_action.get(rule.action))
    return counted if possible <= {counted} else None


def could_start_first(cluster: Cluster, pod: Pod) -> bool:
    return not (lasting_refusal(cluster, pod) or passing_refusal(cluster, pod))


def outage_fix(cluster: Cluster, pod: Pod, replicas: int, ready: int, offers_start_first: bool) -> str:
    """How to keep up a workload of so many replicas and ready pods, whose last ready pod this is."""
    workload, has_budget = workload_of(cluster, pod), bool(budgets_of(cluster, pod))
    if ready > 1 and has_budget:
        return "Spread its pods over several nodes, under a PodDisruptionBudget that keeps one."
    if ready > 1:
        return "Add a PodDisruptionBudget with maxUnavailable: 1."
    if replicas > 1:
        fix = "repair its pods that are not ready"
    elif _is_virtual_machine(pod):
        fix = "make it live-migratable, or agree a time with its owners"
    elif isinstance(workload, Deployment) and not could_start_first(cluster, pod):
        fix = "agree a time with its owners, or add a replica if two may run at once"
    else:
        autoscaler = autoscaler_of(cluster, workload) if isinstance(workload, Scalable) else None
        fix = f"raise {autoscaler.min_field} of {autoscaler.ref} to 2" if autoscaler else "add a replica"
        fix += "" if has_budget else ", with a PodDisruptionBudget"
    if offers_start_first and could_start_first(cluster, pod):
        return f"Use --start-first, or {fix}."
    return f"{fix[0].upper()}{fix[1:]}."
