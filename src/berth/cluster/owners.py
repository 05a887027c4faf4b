"""Follows a pod's owner references."""

import re

from berth.cluster.store import Owners, Store
from berth.kube.objects.kind_spec import api_group
from berth.kube.objects.meta import KubeObject, OwnerReference
from berth.kube.objects.workloads import (
    WORKLOAD_KINDS,
    Deployment,
    DeploymentConfig,
    OtherWorkload,
    Rollout,
    Scalable,
    Workload,
)

REVISION_KINDS = ("ReplicaSet", "ReplicationController")  # a workload above one of these has one for each template
HASH_LABELS: dict[type[Workload], str] = {Deployment: "pod-template-hash", Rollout: "rollouts-pod-template-hash"}

_NO_OWNERS = Owners(None, None, None, None)
_KINDS = {name.__name__: [kind for kind in WORKLOAD_KINDS if kind.__name__ == name.__name__] for name in WORKLOAD_KINDS}
# A CronJob's Job is named for its scheduled time, in minutes since 1970. A date such as 20260101 is no such time.
_SCHEDULED_JOB = re.compile(r"(.+)-(?:2[5-9]|3[0-9])[0-9]{6}")


def find_workload(store: Store, kind: str, key: str, api_version: str = "") -> Workload | None:
    """The workload of this kind and `namespace/name`. Without `api_version`, Kubernetes' own kind comes first."""
    for each in _KINDS.get(kind, ()):
        is_meant = api_version in ("", each.api_version) or api_group(api_version) == api_group(each.api_version)
        if is_meant and (found := store.all(each).get(key)):
            return found
    other = store.get(OtherWorkload, f"{kind}/{key}")
    return other if other and (not api_version or api_group(api_version) == api_group(other.written_version)) else None


def workload_named(store: Store, ref: str) -> Workload | None:
    """The workload with this `Kind/namespace/name`."""
    if (found := store.known_workloads.get(ref)) is None:
        kind, _, key = ref.partition("/")
        if found := find_workload(store, kind, key):
            store.known_workloads[ref] = found
    return found


def controller_of(store: Store, owned: KubeObject) -> Workload | None:
    """The workload that controls the object. It is found by name, since a manifest that replaces it has no UID."""
    return _owners_of(store, owned).controller


def workload_of(store: Store, owned: KubeObject) -> Workload | None:
    """The object's controller, or the workload above it if that is a ReplicaSet or a ReplicationController."""
    return _owners_of(store, owned).workload


def owner_ref(store: Store, owned: KubeObject) -> str | None:
    """The `Kind/namespace/name` of the object's topmost owner, even where that owner is not in the input.

    It looks past ReplicaSets, ReplicationControllers and a CronJob's Jobs. An operator's StatefulSet or Deployment is
    a workload of its own.
    """
    return _owners_of(store, owned).topmost


def replica_owner_ref(store: Store, owned: KubeObject) -> str | None:
    """Like `owner_ref`, but it stops at the topmost workload that is in the input, whose replicas can be read."""
    return _owners_of(store, owned).with_replicas


def _owners_of(store: Store, owned: KubeObject) -> Owners:
    meta = owned.metadata
    if (reference := meta.controller) is None:
        return _NO_OWNERS
    if known := store.known_owners.get(key := (meta.namespace, reference.name, reference.kind, reference.api_version)):
        return known
    workload = owner = _find(store, owned, reference)
    top = reference
    if reference.kind in REVISION_KINDS or reference.kind == "Job":
        top = (above := _above(owned, reference, owner)) or reference
        if reference.kind != "Job" and isinstance(found := _find(store, owned, above), Scalable):
            workload = found
    topmost = f"{top.kind}/{meta.namespace}/{top.name}"
    owners = Owners(owner, workload, topmost, workload.ref if workload else topmost)
    if owner:  # without it, the answer depends on the object's labels too
        store.known_owners[key] = owners
    return owners


def _find(store: Store, owned: KubeObject, reference: OwnerReference | None) -> Workload | None:
    if reference is None:
        return None
    return find_workload(store, reference.kind, f"{owned.metadata.namespace}/{reference.name}", reference.api_version)


def _above(pod: KubeObject, reference: OwnerReference, owner: Workload | None) -> OwnerReference | None:
    """The controller of the pod's ReplicaSet, ReplicationController or Job. If that is absent, its name tells."""
    if owner is not None:
        above = owner.metadata.controller
        return above if above and (reference.kind != "Job" or above.kind == "CronJob") else None
    labels, (name, _, ending) = pod.metadata.labels, reference.name.rpartition("-")
    if reference.kind == "Job":
        return OwnerReference("batch/v1", "CronJob", name) if _SCHEDULED_JOB.fullmatch(reference.name) else None
    if reference.kind == "ReplicationController":
        is_revision = labels.get("deploymentconfig") == name
        return OwnerReference(DeploymentConfig.api_version, "DeploymentConfig", name) if is_revision else None
    kind = next((kind for kind, label in HASH_LABELS.items() if labels.get(label) == ending), None)
    return OwnerReference(kind.api_version, kind.__name__, name) if kind and name else None
