"""Defaults and binds a hand-written PersistentVolumeClaim, as the API server and the PV controller would."""

from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.kube.objects.storage import BIND_COMPLETED, PersistentVolume, PersistentVolumeClaim, StorageClass


def add_claim(cluster: Cluster, claim: PersistentVolumeClaim) -> None:
    """Adds the claim to the cluster. The StorageClasses and PersistentVolumes must be there already."""
    if claim.class_name is None and not claim.spec.volume_name and (default := _default_class(cluster)):
        claim = replace(claim, spec=replace(claim.spec, storage_class_name=default.name))
    if not (claim.admitted or claim.bound) and claim.status.phase in ("", "Bound"):
        if volume := _volume_to_bind(cluster, claim):
            cluster.upsert(volume.claimed_by(claim))
            claim = replace(claim, spec=replace(claim.spec, volume_name=volume.name))
        if volume or claim.status.phase == "Bound":
            claim = claim.annotated(BIND_COMPLETED, "yes")
    cluster.upsert(claim)


def _default_class(cluster: Cluster) -> StorageClass | None:
    """The default StorageClass. Of several, the newest wins."""
    defaults = [found for found in cluster.in_order(StorageClass) if found.is_default]
    return max(defaults, key=lambda found: found.created, default=None)


def _volume_to_bind(cluster: Cluster, claim: PersistentVolumeClaim) -> PersistentVolume | None:
    if volume := cluster.volumes.volume_of(claim):
        return volume if volume.spec.claim_ref is None or volume.reserved_for(claim) else None
    storage_class = cluster.volumes.class_of(claim)
    if claim.spec.volume_name or (storage_class and storage_class.volume_binding_mode != "Immediate"):
        return None
    available = cluster.volumes.available.get(claim.class_name or "", {}).values()
    suitable = (volume for volume in available if volume.satisfies(claim))
    return min(suitable, key=lambda volume: (volume.size, volume.name), default=None)
