"""Looks up a pod's PersistentVolumeClaims and their volumes, once for all the volume plugins."""

from typing import NamedTuple

from berth.cluster.index.arrays import Mask
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim, StorageClass
from berth.kube.objects.volume_sources import VolumeId
from berth.reason import Reason
from berth.scheduling.static_volumes import StaticMatch, match_static_volumes


class SettledClaim(NamedTuple):
    """A claim that is bound, or that a PersistentVolume is reserved for."""

    claim: PersistentVolumeClaim
    volume: PersistentVolume


class OpenClaim(NamedTuple):
    """An unbound WaitForFirstConsumer claim, with the existing volumes that could serve it."""

    claim: PersistentVolumeClaim
    storage_class: StorageClass
    static: StaticMatch | None

    @property
    def selected_node(self) -> str | None:
        return self.claim.metadata.annotations.get(SELECTED_NODE)

    @property
    def provisioned_on(self) -> Mask | bool:
        """The nodes on which no existing volume would serve the claim, so that one must be provisioned."""
        return True if self.static is None else ~self.static.found


class PodVolumes:
    """A pod's claims, sorted into those that have a volume and those that wait for the pod's node."""

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self.settled: list[SettledClaim] = []
        self.open: list[OpenClaim] = []
        self.ids: list[tuple[PersistentVolumeClaim, VolumeId]] = []
        self.unusable: Reason | None = None  # why a claim keeps the pod off all nodes
        claims = {}
        for volume in pod.volumes:
            if key := pod.claim_key(volume):
                claim = cluster.get(PersistentVolumeClaim, key)
                self.unusable = _unusable(pod, key, claim, ephemeral=volume.ephemeral is not None)
                if self.unusable or claim is None:
                    return
                claims[key] = claim
        if claims:
            self.unusable = self._classify(
                cluster, sorted(claims.values(), key=lambda claim: 0 if claim.bound else claim.size)
            )

    def _classify(self, cluster: Cluster, claims: list[PersistentVolumeClaim]) -> Reason | None:
        missing = None
        for claim in claims:
            volume = cluster.volumes.volume_of(claim)
            self.ids.append((claim, volume.id if volume else cluster.volumes.claim_id(claim)))
            if claim.bound:
                if volume:
                    self.settled.append(SettledClaim(claim, volume))
                else:
                    missing = missing or _volume_missing(claim)
                continue
            storage_class = cluster.volumes.class_of(claim)
            if claim.spec.volume_name or not storage_class or storage_class.volume_binding_mode == "Immediate":
                return _unbound(claim, storage_class)
            if volume:
                self.settled.append(SettledClaim(claim, volume))
            else:
                earlier = [other.static for other in self.open if other.static]
                selected = SELECTED_NODE in claim.metadata.annotations
                static = None if selected else match_static_volumes(cluster, claim, earlier)
                self.open.append(OpenClaim(claim, storage_class, static))
        return missing


def _unusable(pod: Pod, key: str, claim: PersistentVolumeClaim | None, ephemeral: bool) -> Reason | None:
    if claim and not ephemeral and claim.status.phase != "Lost" and not claim.metadata.deletion_timestamp:
        return None
    name, ref = key.partition("/")[2], f"PersistentVolumeClaim/{key}"
    if claim is None and ephemeral:
        message = f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
        return Reason("claim-missing", message, ref)
    if claim is None:
        fix = "Create the claim, or add it to the input."
        return Reason("claim-missing", f'persistentvolumeclaim "{name}" not found', ref, fix)
    if claim.status.phase == "Lost":
        message = f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{claim.spec.volume_name}"'
        return Reason("claim-lost", message, ref)
    if claim.metadata.deletion_timestamp:
        return Reason("claim-deleted", f'persistentvolumeclaim "{name}" is being deleted', ref)
    if ephemeral and not ((owner := claim.metadata.controller) and owner.uid == pod.metadata.uid):
        return Reason("claim-not-owned", f"PVC {key} was not created for pod {pod.key} (pod is not owner)", ref)
    return None


def _volume_missing(claim: PersistentVolumeClaim) -> Reason:
    fix = "Add the PersistentVolumes to the input, or restore the one that is gone."
    return Reason("volume-missing", f'persistentvolume "{claim.spec.volume_name}" not found', claim.ref, fix)


def _unbound(claim: PersistentVolumeClaim, storage_class: StorageClass | None) -> Reason:
    if claim.spec.volume_name:
        fix = "Check that the volume which the claim names exists and suits it."
    elif storage_class:
        fix = "Its volume's zone is unknown until it is bound. With a WaitForFirstConsumer class, Berth can plan it."
    elif claim.class_name:
        fix = f"StorageClass {claim.class_name} does not exist. Create it, or add it to the input."
    else:
        fix = "The claim has no StorageClass. Name one, or add the default class to the input."
    return Reason("claim-unbound", "pod has unbound immediate PersistentVolumeClaims", claim.ref, fix)
