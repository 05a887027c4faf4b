"""Bound pods that cannot start because of a claim or a VolumeAttachment, grouped by the cause."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from berth.cluster.patches import editable_workload
from berth.cluster.state import Cluster
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity, sentence, workload_ref
from berth.doctor.waiting import are_young, awaits_volumes, cannot_start
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolumeClaim, VolumeAttachment, VolumeError
from berth.kube.objects.workloads import Deployment
from berth.kube.read.scrub import LEFT_OUT
from berth.kube.well_known import OUT_OF_SERVICE
from berth.reason import Patch, counted

_LONGEST_ERROR = 300
_IDENTIFIER = re.compile(r'"[^"]*"|\S*\d\S*')  # of a disk, a node or a request, in a driver's error


@dataclass(frozen=True)
class _Cause:
    """Why one volume is not ready for its pod. Causes that compare equal become one finding."""

    check: str
    at_fault: str
    text: str = field(compare=False)
    fix: str = field(compare=False)
    while_young: Severity | None  # for pods that may simply be starting; None if that is no finding
    patch: Patch | None = None
    attachment: VolumeAttachment | None = field(default=None, compare=False)
    variant: str = ""


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster, now = check_context.cluster, check_context.now
    by_volume: defaultdict[str, list[VolumeAttachment]] = defaultdict(list)
    for attachment in cluster.in_order(VolumeAttachment):
        by_volume[attachment.spec.source.persistent_volume_name].append(attachment)
    pods_of: defaultdict[_Cause, dict[str, Pod]] = defaultdict(dict)
    attachments_of: defaultdict[_Cause, list[str]] = defaultdict(list)
    for pod in check_context.pods_with_volumes():
        for cause in _causes(cluster, pod, by_volume):
            pods_of[cause][pod.key] = pod
            attachments_of[cause] += [cause.attachment.ref] if cause.attachment else []
    for cause, by_key in pods_of.items():
        pods = list(by_key.values())
        waiting = [pod for pod in pods if not pod.terminating]
        if severity := cause.while_young if are_young(pods, now) else Severity.ERROR:
            opening = cannot_start(waiting, now) if waiting else _cannot_terminate(pods)
            message = sentence(f"{opening}: {cause.text}")
            finding = Finding(cause.check, severity, pods[0].ref, message, cause.fix, cause.patch, cause.at_fault)
            yield finding.affecting(cluster, pods, [*attachments_of[cause], *(f"Node/{pod.node_name}" for pod in pods)])


def error_text(error: VolumeError) -> str:
    """A CSI driver's error, on one line and of a bounded length."""
    if error.message in ("", LEFT_OUT):
        return "the error is in the VolumeAttachment's status, which a snapshot leaves out"
    text = " ".join(error.message.removeprefix("rpc error: ").split())
    return text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]} [...]"


def _causes(cluster: Cluster, pod: Pod, by_volume: dict[str, list[VolumeAttachment]]) -> Iterator[_Cause]:
    node = cluster.get(Node, pod.node_name)
    if pod.terminating and pod.keeps_its_name and node and node.is_unreachable:
        yield _dead_node(cluster, node.name, None)  # only the kubelet can confirm that the pod has stopped
    if not awaits_volumes(pod) or pod.ready:
        return
    for claim in filter(None, (cluster.get(PersistentVolumeClaim, key) for key in pod.claim_keys)):
        if cause := _of_claim(claim) or _of_attachments(cluster, pod, claim, by_volume):
            yield cause


def _of_claim(claim: PersistentVolumeClaim) -> _Cause | None:
    if claim.metadata.deletion_timestamp:
        text = f"claim {claim.key} is being deleted, so the kubelet refuses to mount it"
        fix = "To keep the data, first set its volume's reclaim policy to Retain. Then delete the pod."
        return _Cause("claim-unusable", claim.ref, text, fix, Severity.ERROR)
    if claim.admitted and not claim.spec.volume_name:
        fix = (
            "See the claim's events. A pod that sets nodeName skips the scheduler, so a WaitForFirstConsumer claim "
            "never gets a volume: use a nodeSelector instead."
        )
        return _Cause("claim-unusable", claim.ref, f"claim {claim.key} has no volume", fix, None)
    return None


def _of_attachments(
    cluster: Cluster, pod: Pod, claim: PersistentVolumeClaim, by_volume: dict[str, list[VolumeAttachment]]
) -> _Cause | None:
    if (volume := cluster.volumes.volume_of(claim)) is None:
        return None
    attachments = by_volume.get(volume.name, [])
    own = next((each for each in attachments if each.spec.node_name == pod.node_name), None)
    if own and own.metadata.deletion_timestamp:
        return _not_detached(cluster, own)  # the detach must end before a new attach begins
    if own and (own.status.attached or own.refused_as_full):
        return None  # a full node has its own check
    modes = set(volume.spec.access_modes)
    # As in the attach-detach controller, a volume with no access modes may be attached to several nodes.
    is_exclusive = bool(modes) and not modes & {"ReadWriteMany", "ReadOnlyMany"}
    if is_exclusive and (other := next((each for each in attachments if each is not own), None)):
        return _held_elsewhere(cluster, pod, claim, other)
    return _not_attached(own) if own else None


def _not_attached(attachment: VolumeAttachment) -> _Cause:
    driver, node = attachment.spec.attacher, attachment.spec.node_name
    ref, volume = f"CSIDriver/{driver}", attachment.spec.source.persistent_volume_name
    if (error := attachment.status.attach_error) is None:
        text = f"{driver} has not answered the request to attach volume {volume} to node {node}"
        fix = "Check that the driver's controller pods run, and read the log of their csi-attacher container."
        return _Cause("volume-attach-unanswered", ref, text, fix, None, attachment=attachment)
    text = f"{driver} failed to attach volume {volume} to node {node}: {error_text(error)}"
    fix = "Correct what the error names; the log of the driver's controller has more. Kubernetes retries the attach."
    variant = _IDENTIFIER.sub("", error_text(error))
    return _Cause("volume-attach-failed", ref, text, fix, Severity.WARNING, attachment=attachment, variant=variant)


def _held_elsewhere(cluster: Cluster, pod: Pod, claim: PersistentVolumeClaim, holder: VolumeAttachment) -> _Cause:
    name = holder.spec.node_name
    node = cluster.get(Node, name)
    if holder.status.detach_error:
        return _not_detached(cluster, holder)
    if node.is_unready if node else cluster.all(Node):
        return _dead_node(cluster, name, holder)
    users = (each for _, each in sorted(cluster.nodes.infos[name].pods.items()) if claim.key in each.claim_keys)
    if (user := next(users, None)) is None:
        return _not_detached(cluster, holder)
    text = f"claim {claim.key} can be attached to only one node, and pod {user.key} still uses it on node {name}"
    if user.terminating:
        fix = f"Pod {user.key} is terminating. If that lasts, check its finalizers and the kubelet's log on {name}."
        return _Cause("volume-in-use", claim.ref, text, fix, None, attachment=holder)
    fix, patch = "Give each pod its own claim, keep the pods on one node, or use a ReadWriteMany volume.", None
    workload = editable_workload(cluster, pod)
    is_rollout = workload_ref(cluster, user) == workload_ref(cluster, pod) and (
        user.metadata.controller != pod.metadata.controller
    )
    if is_rollout and isinstance(workload, Deployment) and workload.spec.replicas == 1:
        fix = "A rolling update keeps the old pod until the new one is ready. Set the strategy to Recreate."
        patch = Patch.of(workload.ref, {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    return _Cause("volume-in-use", claim.ref, text, fix, Severity.ERROR, patch, holder)


def _dead_node(cluster: Cluster, name: str, holder: VolumeAttachment | None) -> _Cause:
    node = cluster.get(Node, name)
    volume = f"volume {holder.spec.source.persistent_volume_name} is still attached to" if holder else "volumes stay on"
    text = f"{volume} node {name}, which is {'not ready' if node else 'gone'}"
    if node is None:
        fix = "Check that its machine is off or deleted. Then detach the disk in the cloud, and see the driver's log."
    elif any(taint.key == OUT_OF_SERVICE for taint in node.spec.taints):
        fix = "The node has the out-of-service taint already. If this lasts, see the log of the driver's controller."
    else:
        # No patch: whether the machine is off is something that only a person can check.
        fix = (
            "Bring the node back. Or first make sure that its machine is powered off, or the data can be corrupted, "
            f"and then run `kubectl taint node {name} {OUT_OF_SERVICE}=nodeshutdown:NoExecute`. "
            "Remove the taint if the node returns."
        )
    return _Cause("volume-on-dead-node", f"Node/{name}", text, fix, Severity.WARNING, attachment=holder)


def _not_detached(cluster: Cluster, holder: VolumeAttachment) -> _Cause:
    driver, name = holder.spec.attacher, holder.spec.node_name
    volume, ref = holder.spec.source.persistent_volume_name, f"Node/{name}"
    if error := holder.status.detach_error:
        text = f"{driver} failed to detach volume {volume} from node {name}: {error_text(error)}"
        fix = "Correct what the error names. Keep the VolumeAttachment's finalizer while the disk is attached."
        variant = _IDENTIFIER.sub("", error_text(error))
        return _Cause("volume-detach-stuck", f"CSIDriver/{driver}", text, fix, Severity.WARNING, None, holder, variant)
    text = f"volume {volume} has not been detached from node {name}"
    if holder.metadata.deletion_timestamp:
        ref, fix = f"CSIDriver/{driver}", "Check that the driver's controller pods run, and read their log."
    elif driver not in cluster.nodes.infos[name].working_drivers:
        text += f", where {driver} is not running to unmount it"
        fix = f"Get the driver's pod running on node {name}."
    else:
        fix = f"No pod there uses it. See the kubelet's log on {name} for a failed unmount."
    return _Cause("volume-detach-stuck", ref, text, fix, None, attachment=holder)


def _cannot_terminate(pods: list[Pod]) -> str:
    subject = f"{counted(len(pods), 'pod')} such as {pods[0].key}" if pods[1:] else f"Pod {pods[0].key}"
    return f"{subject} cannot finish terminating, so no replacement is made"
