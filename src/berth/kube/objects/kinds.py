"""The kinds that Berth reads."""

from difflib import get_close_matches
from functools import lru_cache

from berth.kube.objects import cluster_api, openshift
from berth.kube.objects.machine_config import MachineConfigPool
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroup
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import LimitRange, Namespace, PodDisruptionBudget, PriorityClass, RuntimeClass, Service
from berth.kube.objects.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from berth.kube.objects.workloads import WORKLOAD_KINDS

STORAGE_KINDS = (
    StorageClass,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    VolumeAttachment,
)
MACHINE_KINDS: tuple[type[KubeObject], ...] = (
    openshift.NodePool,
    openshift.MachineSet,
    openshift.Machine,
    cluster_api.MachineDeployment,
    cluster_api.MachineSet,
    cluster_api.Machine,
)
# A cluster may not have these.
CUSTOM_KINDS: tuple[type[KubeObject], ...] = (NodeGroup, MachineConfigPool, *MACHINE_KINDS)
# Each kind comes after those it refers to. Any order gives the same state; this one does no work twice.
KINDS: tuple[type[KubeObject], ...] = (
    Namespace,
    PriorityClass,
    RuntimeClass,
    LimitRange,
    *CUSTOM_KINDS,
    Node,
    *STORAGE_KINDS,
    Service,
    PodDisruptionBudget,
    *WORKLOAD_KINDS,
    Pod,
)


def plural(kind_name: str) -> str:
    name = kind_name.lower()
    return f"{name}es" if name.endswith("s") else f"{name[:-1]}ies" if name.endswith("y") else f"{name}s"


def api_group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


_MACHINE_KINDS = {(api_group(kind.api_version), kind.__name__.lower()): kind for kind in MACHINE_KINDS}
_KINDS_IN_LOWER_CASE = {kind.__name__.lower(): kind for kind in KINDS if kind not in MACHINE_KINDS}
# MachineConfigPool is left out, since MachineConfig is a kind of its own.
_EASY_TO_MISSPELL = {kind.__name__: kind for kind in KINDS if kind is NodeGroup or kind not in CUSTOM_KINDS}
_LIKENESS = 0.85


@lru_cache(maxsize=1024)
def find_kind(api_version: str, name: str) -> type[KubeObject] | None:
    """None for a kind that Berth does not read.

    Raises ValueError for a misspelt kind or a retired version, since passing over it would leave its pods out.
    """
    check_letters(name)
    if machine_kind := _MACHINE_KINDS.get((api_group(api_version), name.lower())):
        if name != machine_kind.__name__:
            raise ValueError(f"kind: expected {machine_kind.__name__}, not {name}")
        return machine_kind
    kind = _KINDS_IN_LOWER_CASE.get(name.lower()) or _misspelt(api_version, name)
    if kind is None or (kind.api_version, kind.__name__) == (api_version, name):
        return kind
    group = api_group(api_version)
    if "." in group and group != api_group(kind.api_version):
        return None  # another project's kind of the same name, such as Knative's Service
    raise ValueError(f"apiVersion and kind: expected {kind.api_version} {kind.__name__}, not {api_version} {name}")


def check_letters(name: str) -> None:
    """Raises ValueError for what no kind could be called."""
    if not (name.isascii() and name.replace("-", "").isalnum()):
        raise ValueError("kind: must be ASCII letters and digits")


def is_nearly(name: str, kind_name: str) -> bool:
    return bool(get_close_matches(name.lower(), [kind_name.lower()], cutoff=_LIKENESS)) and not name.endswith("List")


def _misspelt(api_version: str, name: str) -> type[KubeObject] | None:
    peers = [
        each
        for each, kind in _EASY_TO_MISSPELL.items()
        if kind.api_version == api_version and not name.endswith("List")
    ]
    return next((_EASY_TO_MISSPELL[close] for close in get_close_matches(name, peers, n=1, cutoff=_LIKENESS)), None)
