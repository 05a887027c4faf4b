"""The kinds that Berth reads."""

from berth.kube.controllers import WORKLOAD_KINDS
from berth.kube.meta import KubeObject
from berth.kube.node import Node
from berth.kube.node_group import NodeGroup
from berth.kube.pod import Pod
from berth.kube.policy import LimitRange, Namespace, PodDisruptionBudget, PriorityClass, RuntimeClass, Service
from berth.kube.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)

# Each kind comes after those it refers to. Any order gives the same state; this one does no work twice.
KINDS: tuple[type[KubeObject], ...] = (
    Namespace,
    PriorityClass,
    RuntimeClass,
    LimitRange,
    StorageClass,
    CSIDriver,
    NodeGroup,
    Node,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    VolumeAttachment,
    Service,
    PodDisruptionBudget,
    *WORKLOAD_KINDS,
    Pod,
)
KINDS_BY_NAME = {kind.__name__: kind for kind in KINDS}


def api_group(api_version: str) -> str:
    return api_version.rpartition("/")[0]
