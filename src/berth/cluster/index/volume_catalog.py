"""Looks up a claim's PersistentVolume, the available volumes, and whether a provisioner is a CSI driver."""

from collections import Counter

from berth.cluster.index.grouped import Grouped
from berth.cluster.store import Store
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node_group import NodeGroup
from berth.kube.objects.storage import (
    CSIDriver,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from berth.kube.objects.volume_sources import MIGRATED_PROVISIONERS, VolumeId

_PROVISIONED_BY = "volume.kubernetes.io/storage-provisioner"


class VolumeCatalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reserved: Grouped[str, str, PersistentVolume] = Grouped()  # by claim
        self._drivers_named = Counter(MIGRATED_PROVISIONERS.values())
        self.available: Grouped[str, str, PersistentVolume] = Grouped()  # by class
        self.restocks = 0  # rises whenever a volume becomes available

    def count_volume(self, volume: PersistentVolume, change: int) -> None:
        if volume.claim_key:
            index, group = self._reserved, volume.claim_key
        elif volume.available:
            index, group = self.available, volume.class_name
            self.restocks += change > 0
        else:
            return
        if change > 0:
            index.put(group, volume.name, volume)
        else:
            index.drop(group, volume.name)

    def count_drivers(self, found: KubeObject, change: int) -> None:
        names = []
        match found:
            case PersistentVolume() if found.spec.csi:
                names = [found.spec.csi.driver]
            case CSIDriver():
                names = [found.name]
            case CSINode():
                names = list(found.limits)
            case NodeGroup():
                names = [driver.name for driver in found.spec.template.csi_drivers or ()]
        for name in names:
            self._drivers_named[name] += change
            if not self._drivers_named[name]:
                del self._drivers_named[name]

    def is_named(self, driver: str) -> bool:
        """Whether a CSIDriver, a CSINode, a volume or a node group names this as a CSI driver."""
        return self._drivers_named[driver] > 0

    def is_csi_driver(self, name: str, storage_class: StorageClass | None = None) -> bool:
        """Whether the provisioner is a CSI driver.

        In a cluster with no nodes, a StorageClass may be the only evidence. Drivers have domain names, with no slash.
        """
        if self.is_named(name):
            return True
        parameters = storage_class.parameters if storage_class else {}
        looks_like_csi = (
            "." in name or "csi" in name or any(key.startswith("csi.storage.k8s.io/") for key in parameters)
        )
        return looks_like_csi and "/" not in name

    def class_of(self, claim: PersistentVolumeClaim) -> StorageClass | None:
        return self._store.get(StorageClass, claim.class_name or "")

    def volume_of(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        """The volume that the claim names, or else one that is reserved for it."""
        if claim.spec.volume_name:
            return self._store.get(PersistentVolume, claim.spec.volume_name)
        reserved = self._reserved.get(claim.key, {})
        volumes = (reserved[name] for name in sorted(reserved))
        return next((volume for volume in volumes if volume.reserved_for(claim) and volume.can_hold(claim)), None)

    def claim_id(self, claim: PersistentVolumeClaim) -> VolumeId:
        """Identifies the claim's volume. Until that is known, the claim counts as one volume of its class's driver."""
        if volume := self.volume_of(claim):
            return volume.id
        storage_class = self.class_of(claim)
        driver = storage_class.driver if storage_class else claim.metadata.annotations.get(_PROVISIONED_BY, "")
        return VolumeId(driver, f"pv/{claim.spec.volume_name}" if claim.spec.volume_name else f"claim/{claim.key}")

    def attachment_id(self, attachment: VolumeAttachment) -> VolumeId:
        source = attachment.spec.source
        volume = self._store.get(PersistentVolume, source.persistent_volume_name)
        sources = volume.spec if volume else source.inline_volume_spec
        known = sources.csi_id() if sources else None
        handle = known.handle if known else f"pv/{source.persistent_volume_name or attachment.name}"
        return VolumeId(attachment.spec.attacher, handle)
