"""What a change to the cluster affects: reasons for waiting that it could lift, and decisions that it could undo."""

from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace
from berth.kube.objects.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)

Codes = frozenset[str]

_PEERS = frozenset({"pod-affinity", "pod-anti-affinity", "existing-pod-anti-affinity", "topology-spread"})
_SLOTS = frozenset({"attach-slots-full", "attach-refused"})
_SHARING = frozenset({"disk-conflict", "read-write-once", "read-write-once-pod"})
_DRIVERS = _SLOTS | {"csi-node-unreported", "csi-driver-absent"}
_BINDING = frozenset({"no-volume-to-bind", "storage-capacity", "selected-node-gone"})
_VOLUMES = _DRIVERS | _SHARING | _BINDING | {"claim-unbound", "volume-missing", "volume-node-affinity", "volume-zone"}
_ROOM = frozenset({"insufficient-resource", "too-many-pods", "host-port"})
_NODE = frozenset({"no-nodes", "node-name", "node-unschedulable", "taint", "node-affinity", "topology-label-missing"})

_BY_KIND: dict[type[KubeObject], Codes] = {
    CSIDriver: _BINDING | _DRIVERS,
    CSINode: _DRIVERS,
    CSIStorageCapacity: _BINDING,
    Namespace: _PEERS,
    PersistentVolume: _VOLUMES,
    PersistentVolumeClaim: _SLOTS | _SHARING,  # other pods' claims; a pod's own wake it whatever it waits for
    StorageClass: _VOLUMES,
    VolumeAttachment: _SLOTS,
}


def queueing_hints(old: KubeObject | None, new: KubeObject | None) -> Codes:
    found = new or old
    if isinstance(found, Pod):
        return _after_pod(old if isinstance(old, Pod) else None, new if isinstance(new, Pod) else None)
    if isinstance(found, Node):
        if isinstance(old, Node) and isinstance(new, Node) and _offer(old) == _offer(new):
            return frozenset()
        return _PEERS if new is None else _NODE | _ROOM | _PEERS | _VOLUMES
    return _BY_KIND.get(type(found), frozenset()) if found else frozenset()


def _offer(node: Node) -> tuple[object, ...]:
    return node.metadata.labels, node.spec, node.allocatable


def _after_pod(old: Pod | None, new: Pod | None) -> Codes:
    before, after = _place_of(old), _place_of(new)
    codes: Codes = frozenset()
    if old and before and (before != after or (new and new.shape.requests != old.shape.requests)):
        codes |= _ROOM | _PEERS | (_SLOTS | _SHARING if old.volumes else frozenset())
    if new and after and before != after:
        codes |= {"pod-affinity", "topology-spread"} | (_SLOTS | _SHARING if new.volumes else frozenset())
    if old and new and after and (old.metadata.labels, old.terminating) != (new.metadata.labels, new.terminating):
        codes |= _PEERS
    return codes


def _place_of(pod: Pod | None) -> tuple[str, str, bool] | None:
    """Where the pod takes room, for certain or as a nominee."""
    if pod and pod.holds_place:
        return pod.metadata.uid, pod.node_name, True
    return (pod.metadata.uid, pod.nominated_node, False) if pod and pod.needs_node and pod.nominated_node else None


def bears_on(old: KubeObject | None, new: KubeObject | None) -> list[str]:
    """The refs of the pods, nodes and claims on which a decision made before this change may no longer hold."""
    match found := new or old:
        case Pod():
            takes_more = new and found.holds_place and not (isinstance(old, Pod) and _taken(old) == _taken(found))
            claims = [f"PersistentVolumeClaim/{key}" for key in found.claim_keys] if takes_more else []
            return [found.ref, f"Node/{found.node_name}", *claims] if takes_more else [found.ref]
        case Node() | CSINode():
            return [f"Node/{found.name}"]
        case VolumeAttachment():
            return [f"Node/{found.spec.node_name}"]
        case PersistentVolume():
            return [f"PersistentVolumeClaim/{found.claim_key}"]
    return [found.ref] if found else []


def _taken(pod: Pod) -> tuple[object, ...]:
    return _place_of(pod), pod.shape.requests
