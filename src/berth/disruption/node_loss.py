"""Plays Kubernetes' own answer to nodes that fail without a drain, up to the creation of the replacement pods.

It is not `simulate_removal`, because the old pods never leave: they stay Terminating, and go on holding their names,
their disks and their places in anti-affinity.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.cluster.admission.quota_replacement import refusal_of_one_more
from berth.cluster.admission.quotas import exceeded
from berth.cluster.admission.workloads.factory import ensure_ephemeral_claims, unused_name
from berth.cluster.admission.workloads.members import members
from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.disruption.eviction_harm import fails_job
from berth.disruption.policy import pods_to_drain
from berth.kube.objects.meta import END_OF_TIME, Condition
from berth.kube.objects.node import REGION, UNREACHABLE_TAINT, ZONE, Node, Taint
from berth.kube.objects.pod import Pod
from berth.kube.objects.quota import Quota
from berth.kube.objects.quota_usage import ONE, in_scopes
from berth.kube.objects.storage import VolumeAttachment
from berth.kube.objects.workloads import Job
from berth.kube.well_known import OUT_OF_SERVICE
from berth.reason import Reason

_NO_SCHEDULE, _NO_EXECUTE = Taint(UNREACHABLE_TAINT, "NoSchedule"), Taint(UNREACHABLE_TAINT, "NoExecute")
OUT_OF_SERVICE_FIX = f"Once the machine is surely off, delete its node or taint it {OUT_OF_SERVICE}."
# These create a pod under a new name as soon as the old one is terminating.
_REPLACE_AT_ONCE = (
    "ReplicaSet",
    "ReplicationController",
    "Deployment",
    "CloneSet",
    "Rollout",
    "DeploymentConfig",
)
# The node lifecycle controller's defaults.
_UNHEALTHY_ZONE_SHARE = 0.55
_LARGE_ZONE = 50
_NOT_COUNTED = "node.kubernetes.io/exclude-disruption"
_POD_COUNT = "count/pods"


@dataclass
class Loss:
    """What has become of the pods of unreachable nodes."""

    pods: list[Pod] = field(default_factory=list)  # as they were
    replacements: dict[str, Pod] = field(default_factory=dict)  # by the new pod's key, the pod that it replaces
    stranded: dict[str, Reason] = field(default_factory=dict)  # by pod, why nothing replaces it
    stopped: list[Pod] = field(default_factory=list)  # on other nodes, and deleted because their Job has failed


def unreachable_nodes(cluster: Cluster) -> list[str]:
    return sorted(name for name, node in cluster.all(Node).items() if node.is_unreachable)


def lose_nodes(cluster: Cluster, names: Collection[str], out_of_service: bool = False) -> Loss:
    """Makes the nodes unreachable, and adds the replacements of their pods as pending pods. It changes the cluster.

    With `out_of_service`, someone has also confirmed that they are off, so their pods are deleted and disks detached.
    """
    nodes = cluster.all(Node)
    for name in names:
        cluster.upsert(_unreachable(nodes[name]))
    paused = {} if out_of_service else _evictions_paused(cluster, names)
    loss = Loss([pod for name in names for pod in pods_to_drain(cluster, name)])
    to_replace = []
    for pod in loss.pods:
        reason = None if out_of_service else paused.get(pod.node_name) or _never_evicted(pod)
        if out_of_service:
            cluster.delete(Pod, pod.key)
        else:
            cluster.upsert(replace(pod, ready=False) if reason and not pod.terminating else _stuck_terminating(pod))
        if reason := reason or _not_replaced(cluster, pod, out_of_service):
            loss.stranded[pod.key] = reason
        else:
            to_replace.append(pod)
    _fail_jobs(cluster, loss, to_replace)
    to_replace = [pod for pod in to_replace if pod.key not in loss.stranded]
    if out_of_service:
        for attachment in [each for each in cluster.all(VolumeAttachment).values() if each.spec.node_name in names]:
            cluster.delete(VolumeAttachment, attachment.key)
    loss.replacements = create_replacements(cluster, to_replace, () if out_of_service else loss.pods)
    return loss


def create_replacements(cluster: Cluster, gone: Iterable[Pod], undeleted: Collection[Pod] = ()) -> dict[str, Pod]:
    """Adds a pending pod for each of these that a controller replaces. Returns the old pods by the new ones' keys."""
    created = {}
    for pod in gone:
        if (replacement := replacement_for(cluster, pod)) is None:
            continue
        keeps_name = pod.keeps_its_name and pod.key not in cluster.all(Pod)
        name = pod.name if keeps_name else unused_name(cluster, pod.metadata.namespace, f"{pod.name}-replacement")
        metadata = replace(replacement.pod.metadata, name=name, uid="", creation_timestamp=None)
        new = replace(replacement.pod, metadata=metadata)
        if refusal := refusal_of_one_more(cluster, pod) or _too_many_objects(cluster, pod, undeleted):
            new = replace(new, refusal=refusal, outside_quota=True)
        elif new.volumes:
            ensure_ephemeral_claims(cluster, new)
        cluster.upsert(new)
        created[new.key] = pod
    return created


def _unreachable(node: Node) -> Node:
    conditions = (*(each for each in node.status.conditions if each.type != "Ready"), Condition("Ready", "Unknown"))
    taints = tuple(dict.fromkeys((*node.spec.taints, _NO_SCHEDULE)))
    spec, status = replace(node.spec, taints=taints), replace(node.status, conditions=conditions)
    return replace(node, spec=spec, status=status)


def _stuck_terminating(pod: Pod) -> Pod:
    """A quota stops charging a pod whose grace period has passed."""
    metadata = replace(pod.metadata, deletion_timestamp=pod.metadata.deletion_timestamp or END_OF_TIME)
    return replace(pod, metadata=metadata, ready=False, outside_quota=True)


def _evictions_paused(cluster: Cluster, names: Collection[str]) -> dict[str, Reason]:
    """The nodes whose pods the node lifecycle controller leaves alone, since it suspects a network partition."""
    zones: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in cluster.all(Node).values():
        if _NOT_COUNTED not in (labels := node.metadata.labels):
            zones[labels.get(REGION, ""), labels.get(ZONE, "")].append(node)
    unready = Counter({zone: sum(node.is_unready for node in nodes) for zone, nodes in zones.items()})
    all_are_down = all(unready[zone] == len(nodes) for zone, nodes in zones.items())
    paused: dict[str, Reason] = {}
    for zone, nodes in zones.items():
        is_partial = 2 < unready[zone] < len(nodes) and unready[zone] / len(nodes) >= _UNHEALTHY_ZONE_SHARE
        if all_are_down or (is_partial and len(nodes) <= _LARGE_ZONE):
            where = f"zone {zone[1]}" if zone[1] else "the cluster"
            message = f"Kubernetes evicts no pods while {unready[zone]} of the {len(nodes)} nodes in {where} are down"
            reason = Reason("evictions-paused", message, fix=OUT_OF_SERVICE_FIX)
            paused |= {
                node.name: reason for node in nodes if node.name in names and _NO_EXECUTE not in node.spec.taints
            }
    return paused


def _never_evicted(pod: Pod) -> Reason | None:
    toleration = next((each for each in pod.shape.spec.tolerations if each.covers(_NO_EXECUTE)), None)
    if toleration is None or toleration.seconds is not None or pod.terminating:
        return None
    message = f"its pods tolerate {UNREACHABLE_TAINT} without a time limit, so they are never evicted"
    return Reason("tolerates-unreachable", message, fix="Give that toleration a tolerationSeconds.")


def _not_replaced(cluster: Cluster, pod: Pod, out_of_service: bool) -> Reason | None:
    if (owner := pod.metadata.controller) is None:
        if cluster.operators.is_bound_to_node(pod):
            return None
        return Reason("bare-pod", "it has no controller to bring it back", fix="Run it under a Deployment.")
    if out_of_service or owner.kind in _REPLACE_AT_ONCE:
        return None
    replacement = replacement_for(cluster, pod)
    if replacement and replacement.waits_for_end:
        message = f"a {owner.kind} replaces a pod only once it has ended, which a dead node never confirms"
    elif owner.kind != "Job" and not pod.keeps_its_name and (replacement or pod.terminating):
        message = f"Berth cannot tell whether a {owner.kind} replaces a pod that is stuck on a dead node; most do not"
    else:
        return None
    return Reason("waits-for-dead-node", message, fix=OUT_OF_SERVICE_FIX)


def _fail_jobs(cluster: Cluster, loss: Loss, deleted: list[Pod]) -> None:
    """A Job counts a deleted pod as failed. Past its backoff limit it replaces none, and deletes its other pods."""
    by_job: dict[str, tuple[Job, list[Pod]]] = {}
    for pod in deleted:
        if isinstance(job := controller_of(cluster, pod), Job) and replacement_for(cluster, pod):
            by_job.setdefault(job.key, (job, []))[1].append(pod)
    for job, pods in by_job.values():
        if not fails_job(cluster, pods[0], job.status.failed + len(pods)):
            continue
        is_by_index = job.spec.backoff_limit_per_index is not None
        message = f"the loss counts as a failure, and so fails {'that index of ' if is_by_index else ''}its Job"
        fix = "Raise its backoff limit, or add a podFailurePolicy that ignores DisruptionTarget."
        others = [] if is_by_index else [pod for pod in members(cluster, job) if not (pod.finished or pod.terminating)]
        for pod in others:
            cluster.delete(Pod, pod.key)
        lost = {pod.key for pod in loss.pods}
        loss.stopped += (pod for pod in others if pod.key not in lost)
        loss.stranded |= {pod.key: Reason("job-fails", message, fix=fix) for pod in (*pods, *others)}


def _too_many_objects(cluster: Cluster, pod: Pod, undeleted: Collection[Pod]) -> Reason | None:
    """Pods that are stuck terminating go on counting only toward `count/pods`, and with their ResourceClaims."""
    for quota in cluster.quotas.of(namespace := pod.metadata.namespace):
        requested, scopes = _until_deleted(cluster, pod, quota), quota.terms.all_scopes
        if not quota.terms.hard.keys().isdisjoint(requested) and in_scopes(pod, scopes):
            used = Counter(cluster.quotas.used(quota, True))
            for each in undeleted:
                is_in = each.metadata.namespace == namespace and in_scopes(each, scopes)
                if is_in and cluster.all(Pod)[each.key].outside_quota:
                    used.update(_until_deleted(cluster, each, quota))
            if reason := exceeded(quota, requested, used):
                return reason
    return None


def _until_deleted(cluster: Cluster, pod: Pod, quota: Quota) -> dict[str, int]:
    return {_POD_COUNT: ONE, **cluster.quotas.devices_of(pod, quota)}
