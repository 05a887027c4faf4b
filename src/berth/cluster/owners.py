"""Follows a pod's owner references."""

from berth.cluster.store import Store
from berth.kube.objects.kind_spec import api_group
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.workloads import WORKLOAD_KINDS, Deployment, ReplicaSet, Workload

_KINDS = {kind.__name__: kind for kind in WORKLOAD_KINDS}


def controller_of(store: Store, owned: KubeObject) -> Workload | None:
    """The workload that controls the object. It is found by name, since a manifest that replaces it has no UID."""
    reference = owned.metadata.controller
    if reference is None or (kind := _KINDS.get(reference.kind)) is None:
        return None
    if reference.api_version not in ("", kind.api_version) and api_group(reference.api_version) != api_group(
        kind.api_version
    ):
        return None
    owner = store.get(kind, f"{owned.metadata.namespace}/{reference.name}")
    return owner if isinstance(owner, WORKLOAD_KINDS) else None


def workload_of(store: Store, owned: KubeObject) -> Workload | None:
    """The object's controller, or the Deployment that controls that ReplicaSet."""
    owner = controller_of(store, owned)
    above = controller_of(store, owner) if isinstance(owner, ReplicaSet) else None
    return above if isinstance(above, Deployment) else owner


def owner_ref(store: Store, owned: KubeObject) -> str | None:
    """The `Kind/namespace/name` of the object's workload, even where that workload is not in the input."""
    if workload := workload_of(store, owned):
        return workload.ref
    reference = owned.metadata.controller
    return f"{reference.kind}/{owned.metadata.namespace}/{reference.name}" if reference else None
