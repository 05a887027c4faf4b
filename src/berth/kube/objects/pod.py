"""Pods, both as they are written in JSON and in the compact form that Berth stores."""

import sys

from msgspec import field
from msgspec.structs import replace

from berth.kube.objects.meta import Condition, KubeObject, Model, ObjectMeta, Timestamp, Unreadable
from berth.kube.objects.pod_resources import WHOLE_POD, ContainerStatus
from berth.kube.objects.pod_spec import LONGEST_GRACE, Affinity, PodSpec, Resources, Volume
from berth.kube.objects.resource_claims import GeneratedClaim, OwnClaims
from berth.kube.objects.shape import Shape, shape_of
from berth.kube.quantity import ResourceList
from berth.kube.unreadable import not_understood
from berth.reason import Reason

MIRROR = "kubernetes.io/config.mirror"
PLACEHOLDER_SCHEDULER = "berth-placeholders"  # no scheduler binds the pods that name it
_LONG_GRACE = Unreadable("spec.terminationGracePeriodSeconds", f"counted as {LONGEST_GRACE}", is_understood=True)
DAEMONSET_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
_KEEP_A_NUMBER = frozenset({"ReplicaSet", "ReplicationController", "StatefulSet", "Job"})
_FINISHED = ("Succeeded", "Failed")


class PodCondition(Condition):
    last_transition_time: Timestamp | None = None


class PodStatus(Model):
    phase: str = ""
    nominated_node_name: str = ""
    start_time: Timestamp | None = None
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    resource_claim_statuses: tuple[GeneratedClaim, ...] = ()
    extended_resource_claim_status: GeneratedClaim | None = None

    @property
    def own_claims(self) -> OwnClaims | None:
        generated, extended = self.resource_claim_statuses, self.extended_resource_claim_status
        return OwnClaims((*generated, extended) if extended else generated) if generated or extended else None


class PodDocument(Model):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


class Pod(KubeObject):
    shape: Shape
    node_name: str = ""
    volumes: tuple[Volume, ...] = ()  # only those that affect scheduling
    empty_dirs: tuple[str, ...] = ()  # the names of its emptyDir volumes, on disk or in memory
    local_volumes: tuple[str, ...] = ()  # the names of those whose data is on the node's disk
    host_paths: tuple[str, ...] = ()  # the names of its hostPath volumes, whose data outlives the pod
    # The only node that its node affinity names. Kept out of `shape`, so that a DaemonSet's pods share one.
    pinned_to: str = ""
    requested_node: str = ""  # the nodeName in the template of a pod that does not exist yet
    nominated_node: str = ""
    phase: str = ""
    start_time: Timestamp | None = None
    ready: bool = False
    started: bool = False  # its volumes have been mounted
    preempted: bool = False
    unscheduled: Condition | None = None  # its PodScheduled condition, while that is false
    refusal: Reason | None = None  # why no node will do: admission would refuse it, or its spec is not understood
    unready: Condition | None = None  # its Ready condition, while that is not true
    host_folders: tuple[str, ...] = ()  # the paths of its hostPath volumes
    ready_since: Timestamp | None = None
    restarted: bool = False  # one of its containers has
    outside_quota: bool = False  # no quota counts it: one refuses it, or it only keeps room on a simulated node
    volume_images: tuple[str, ...] = ()  # what its image volumes refer to
    own_claims: OwnClaims | None = None  # of DRA

    @property
    def finished(self) -> bool:
        return self.phase in _FINISHED

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def occupies_node(self) -> bool:
        """Whether the pod uses resources on a node: it is bound, and has not finished."""
        return bool(self.node_name) and self.phase not in _FINISHED

    @property
    def needs_node(self) -> bool:
        return not (self.node_name or self.finished or self.terminating or self.is_node_request)

    @property
    def is_node_request(self) -> bool:
        """Whether the placeholders controller made the pod to ask another autoscaler for a node. It never runs."""
        return self.shape.spec.scheduler_name == PLACEHOLDER_SCHEDULER

    @property
    def is_daemon(self) -> bool:
        """Whether the pod belongs to its node: a DaemonSet's does, and one that is annotated to count as such.

        A controller that keeps a number of replicas would create the pod again elsewhere, whatever the annotation says.
        """
        meta = self.metadata
        kind = owner.kind if (owner := meta.controller) else ""
        return kind == "DaemonSet" or (kind not in _KEEP_A_NUMBER and meta.annotations.get(DAEMONSET_POD) == "true")

    @property
    def keeps_its_name(self) -> bool:
        """Whether the pod's replacement has the same name, and so is created only after this pod is gone."""
        return (owner := self.metadata.controller) is not None and owner.kind == "StatefulSet"

    def claim_key(self, volume: Volume) -> str | None:
        if volume.persistent_volume_claim:
            return f"{self.metadata.namespace}/{volume.persistent_volume_claim.claim_name}"
        return f"{self.key}-{volume.name}" if volume.ephemeral else None

    @property
    def claim_keys(self) -> list[str]:
        return list(dict.fromkeys(key for volume in self.volumes if (key := self.claim_key(volume))))

    @property
    def resource_claim_keys(self) -> set[str]:
        """The keys of the ResourceClaims that the pod names, and of those that were generated for it."""
        names = [each.resource_claim_name for each in self.shape.spec.resource_claims]
        names += [each.resource_claim_name for each in self.own_claims.generated] if self.own_claims else []
        return {f"{self.metadata.namespace}/{name}" for name in names if name}


def pod_from_document(document: PodDocument) -> Pod:
    spec, status, pinned_to = document.spec, document.status, ""
    common = replace(spec, node_name="", volumes=())
    if common.termination_grace_period_seconds > LONGEST_GRACE:
        common.termination_grace_period_seconds = LONGEST_GRACE
        document = _noting_long_grace(document)
    if common.affinity:
        common.affinity, pinned_to = extract_pinned_node(common.affinity)
    statuses, restarted = _statuses(spec, status)
    shape = shape_of(document.metadata.namespace, common, statuses)
    pod = pod_with_shape(shape, document.metadata, spec.node_name, spec.volumes, status, pinned_to, restarted)
    if document.metadata.unreadable:
        pod.refusal = not_understood(pod)
    return pod


def pod_with_shape(
    shape: Shape,
    metadata: ObjectMeta,
    node_name: str,
    volumes: tuple[Volume, ...],
    status: PodStatus,
    pinned_to: str,
    restarted: bool,
) -> Pod:
    """Builds a pod from what its replicas share and what is its own."""
    pod = Pod(shape, node_name, metadata=metadata)  # setting the other fields is faster than passing them by name
    pod.phase = phase = sys.intern(status.phase)
    pod.pinned_to, pod.restarted = pinned_to, restarted
    pod.start_time, pod.nominated_node = status.start_time, status.nominated_node_name
    pod.started = phase not in ("", "Pending")
    if not (status.conditions or metadata.uid):  # a hand-written, bound pod is then taken to be running and ready
        pod.ready = phase in ("", "Running") and bool(node_name)
    for condition in status.conditions:
        if (kind := condition.type) == "Ready":
            pod.ready = ready = condition.status == "True"
            pod.unready = None if ready else condition
            pod.ready_since = condition.last_transition_time if ready else None
        elif kind == "PodScheduled":
            pod.unscheduled = None if condition.status == "True" else condition
        elif kind == "PodReadyToStartContainers":
            pod.started = pod.started or condition.status == "True"
        elif kind == "DisruptionTarget":
            pod.preempted = condition.status == "True" and condition.reason == "PreemptionByScheduler"
        elif kind == "PodResizePending":
            is_infeasible = condition.reason == "Infeasible"
            pod.shape = shape_of(metadata.namespace, shape.spec, shape.resize[0], True) if is_infeasible else shape
    if status.resource_claim_statuses or status.extended_resource_claim_status:
        pod.own_claims = status.own_claims
    for volume in volumes:
        if volume != Volume(volume.name):
            _set_volumes(pod, volumes)
            break
    return pod


def _set_volumes(pod: Pod, volumes: tuple[Volume, ...]) -> None:
    scheduled, images, empty_dirs, local, host_paths, host_folders = [], [], [], [], [], []
    for volume in volumes:
        if volume.image:
            images.append(volume.image.reference)
        if volume.empty_dir:
            empty_dirs.append(volume.name)
        if volume.host_path:
            host_paths.append(volume.name)
            host_folders.append(volume.host_path.path)
        if volume.is_on_local_disk:
            local.append(volume.name)
        elif not (volume.empty_dir or volume.image) and volume != Volume(volume.name):
            scheduled.append(volume)
    pod.volumes, pod.volume_images, pod.empty_dirs = tuple(scheduled), tuple(images), tuple(empty_dirs)
    pod.local_volumes, pod.host_paths, pod.host_folders = tuple(local), tuple(host_paths), tuple(host_folders)


def _statuses(spec: PodSpec, status: PodStatus) -> tuple[tuple[ContainerStatus, ...], bool]:
    """What the kubelet has granted to each container and to the whole pod, and whether a container has restarted."""
    statuses = status.container_statuses + status.init_container_statuses
    if spec.resources and status.resources:
        statuses += (ContainerStatus(WHOLE_POD, status.resources, status.allocated_resources),)
    for each in statuses:
        if each.restart_count:  # it must not keep replicas from sharing a shape
            return tuple(replace(other, restart_count=0) for other in statuses), True
    return statuses, False


def _noting_long_grace(document: PodDocument) -> PodDocument:
    meta = document.metadata
    if not meta.uid or any(each.field == _LONG_GRACE.field for each in meta.unreadable):
        return document
    return replace(document, metadata=replace(meta, unreadable=(*meta.unreadable, _LONG_GRACE)))


def extract_pinned_node(affinity: Affinity) -> tuple[Affinity, str]:
    """Takes out a required node affinity that does nothing but name one node. Returns the rest, and that name."""
    if affinity.node_affinity is None or affinity.node_affinity.required is None:
        return affinity, ""
    match affinity.node_affinity.required.node_selector_terms:
        case [term] if not term.match_expressions and len(term.match_fields) == 1:
            name_field = term.match_fields[0]
            if name_field.key == "metadata.name" and name_field.operator == "In" and len(name_field.values) == 1:
                rest = replace(affinity.node_affinity, required=None)
                return replace(affinity, node_affinity=rest), name_field.values[0]
    return affinity, ""
