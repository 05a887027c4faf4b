"""Finds the placements that a change to the cluster could invalidate before they are bound."""

from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSINode, PersistentVolume, VolumeAttachment
from berth.scheduling.events import csi_plugin_state, placement_of


def affected_refs(old: KubeObject | None, new: KubeObject | None) -> list[str]:
    """The refs of the pods, nodes and claims whose placements must be checked again after this change."""
    match found := new or old:
        case Pod() if csi_plugin_state(found):
            return [found.ref, f"Node/{found.node_name}"]
        case Pod():
            takes_more = new and found.occupies_node and not (isinstance(old, Pod) and _taken(old) == _taken(found))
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
    return placement_of(pod), pod.shape.requests
