"""Which pods a drain evicts, and which of them must not be evicted at all."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from berth.cluster.admission.injected import own_empty_dirs
from berth.cluster.owners import controller_of
from berth.cluster.patches import annotation_patch
from berth.cluster.state import Cluster
from berth.disruption.drain_facts import FACT_ANNOTATIONS, PROTECTIONS, DrainFacts, facts_of
from berth.disruption.placeholders import DEFAULT_PRIORITY, EXPENDABLE_BELOW, is_expendable
from berth.disruption.start_first_rules import StartFirstFor
from berth.kube.duration import parse_duration
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import DO_NOT_DISRUPT, SAFE_TO_EVICT, is_set_by_user
from berth.reason import Patch, Reason

KEEP_NODE_FIX = "Update this node in place, or let the pod run elsewhere first. --force goes ahead."
DELETE_EMPTY_DIR_FIX = "--delete-emptydir-data lets scale-down lose the emptyDir data of every pod."

_DISPOSABLE_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"
# The annotations of a pod that bear on whether it is evicted, and whether it is replaced.
ANNOTATIONS_READ = frozenset((*FACT_ANNOTATIONS, _DISPOSABLE_VOLUMES))


class Fate(StrEnum):
    """What becomes of a node once its pods have left."""

    REBOOTED = "rebooted"  # it comes back, with its name and its disks
    REPLACED = "replaced"  # it is deleted, and a new node like it joins afterwards
    SURGED = "surged"  # it is deleted, and a new node like it has joined before the drain
    DELETED = "deleted"  # it is deleted, and no node takes its place
    CORDONED = "cordoned"  # it keeps its disks, and takes no pods until someone uncordons it

    @property
    def keeps_disks(self) -> bool:
        return self in (Fate.REBOOTED, Fate.CORDONED)

    @property
    def ends_its_service(self) -> bool:
        """Whether neither the node nor a successor takes pods afterwards."""
        return self in (Fate.DELETED, Fate.CORDONED)


@dataclass(frozen=True)
class EvictionPolicy:
    """What a drain may lose. Upgrades and scale-down differ only in these values."""

    force: bool = False  # lose pods that have no controller, and data on a node that is deleted
    keep_empty_dir: bool = False  # keep every pod that has an emptyDir of its own
    keep_empty_dir_on_disk: bool = False  # as cluster-autoscaler does, unless the pod's annotations allow the loss
    heed_annotations: bool = True
    start_first: StartFirstFor = field(default=StartFirstFor.ANNOTATED, kw_only=True)
    keeps_workloads_up: bool = field(default=True, kw_only=True)  # or else minds only budgets, as other updaters do
    heed_quotas: bool = field(default=True, kw_only=True)  # keep a pod whose replacement a quota would refuse
    lose_expendable: bool = False  # as `force`, for expendable pods and their emptyDir and hostPath data

    @property
    def placeholders_below(self) -> int:
        """Pods of a lower priority may be left pending. Scale-down must keep the room that other placeholders hold."""
        return EXPENDABLE_BELOW if self.lose_expendable else DEFAULT_PRIORITY

    def node_blockers(self, node: Node) -> Iterator[Reason]:
        if self.heed_annotations and is_set_by_user(node, DO_NOT_DISRUPT):
            message = f"node {node.name} has {DO_NOT_DISRUPT}=true"
            patch = Patch.of(node.ref, {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}})
            yield Reason("do-not-disrupt", message, node.ref, "Remove the annotation.", patch=patch)

    def may_block(self, pod: Pod, facts: DrainFacts) -> bool:
        """False if the pod is sure to have no `pod_blockers`."""
        return facts.is_bare or facts.may_be_protected or (self.keep_empty_dir and bool(pod.empty_dirs))

    def pod_blockers(self, cluster: Cluster, pod: Pod, now: datetime) -> Iterator[Reason]:
        """Why the pod must not be evicted, whatever becomes of its node."""
        annotations = pod.metadata.annotations
        # A DaemonSet's pod is evicted only when its DaemonSet is gone.
        is_lost = pod.metadata.controller is None or pod.is_daemon
        if is_lost and not (self.force or self._is_disposable(pod) or cluster.operators.is_bound_to_node(pod)):
            fix = f"Move or delete it yourself. If it may be lost, annotate it {SAFE_TO_EVICT}=true."
            patch = Patch.of(pod.ref, {"metadata": {"annotations": {SAFE_TO_EVICT: "true"}}})
            yield Reason("bare-pod", f"pod {pod.key} has no controller to bring it back", pod.ref, fix, patch=patch)
        if self.keep_empty_dir and own_empty_dirs(cluster, pod):
            fix = "Save its data and delete it, or leave out --keep-emptydir."
            yield Reason("empty-dir", f"pod {pod.key} would lose its emptyDir data", pod.ref, fix)
        keys = _protecting_annotations(pod, now) if annotations and self.heed_annotations else ()
        for key in keys:
            removal = annotation_patch(cluster, pod, dict.fromkeys(keys))
            fix = "Wait for it to finish, or remove the annotation."
            yield Reason("do-not-disrupt", f"pod {pod.key} has {key}={annotations[key]}", pod.ref, fix, patch=removal)

    def deletion_blockers(self, cluster: Cluster, pod: Pod) -> Iterator[Reason]:
        """Why the pod must not be evicted from a node that is then deleted."""
        if self.force:
            return
        if (owner := controller_of(cluster, pod)) and owner.spec.template.spec.node_name:
            message = f"the template of pod {pod.key} sets nodeName"
            yield Reason("names-its-node", message, owner.ref, KEEP_NODE_FIX)
        annotations = pod.metadata.annotations
        volumes = _data_volumes(cluster, pod) if self.keep_empty_dir_on_disk and pod.local_volumes else pod.host_paths
        if volumes and not self._is_disposable(pod):
            disposable = {name.strip() for name in annotations.get(_DISPOSABLE_VOLUMES, "").split(",")}
            if kept := [name for name in volumes if name not in disposable]:
                fix = f"If the data may be lost, annotate the pod {_DISPOSABLE_VOLUMES}={','.join(volumes)}."
                if set(kept).isdisjoint(pod.host_paths):
                    fix += f" {DELETE_EMPTY_DIR_FIX}"
                patch = annotation_patch(cluster, pod, {_DISPOSABLE_VOLUMES: ",".join(volumes)})
                message = f"pod {pod.key} has data on the node, in {', '.join(kept)}"
                yield Reason("local-storage", message, pod.ref, fix, patch=patch)

    def _is_disposable(self, pod: Pod) -> bool:
        return pod.metadata.annotations.get(SAFE_TO_EVICT) == "true" or (self.lose_expendable and is_expendable(pod))


def must_leave(cluster: Cluster, pod: Pod) -> bool:
    """Whether a drain evicts the pod. As with kubectl drain, static pods and DaemonSets' pods stay."""
    return facts_of(cluster, pod).must_leave


def pods_to_drain(cluster: Cluster, node: str) -> list[Pod]:
    """The pods that must be gone before the node is empty, by name. Some may be terminating already."""
    info = cluster.nodes.infos.get(node)
    return [pod for key in sorted(info.pods) if facts_of(cluster, pod := info.pods[key]).must_leave] if info else []


def protection_ends(pod: Pod, now: datetime) -> datetime | None:
    """When a do-not-disrupt annotation that holds a duration runs out, counted from the pod's start. None if it has."""
    if (written := pod.metadata.annotations.get(DO_NOT_DISRUPT)) is None:
        return None
    try:
        end = min(pod.start_time or now, now) + timedelta(seconds=parse_duration(written))
    except (ValueError, OverflowError):
        return None
    return end if end > now else None


def _data_volumes(cluster: Cluster, pod: Pod) -> tuple[str, ...]:
    """The names of the pod's volumes on the node's disk, less the emptyDirs that came with an injected sidecar."""
    own = own_empty_dirs(cluster, pod).union(pod.host_paths)
    return tuple(name for name in pod.local_volumes if name in own)


def _protecting_annotations(pod: Pod, now: datetime) -> list[str]:
    keys = [key for key, values in PROTECTIONS.items() if pod.metadata.annotations.get(key) in values]
    return [*keys, DO_NOT_DISRUPT] if protection_ends(pod, now) else keys
