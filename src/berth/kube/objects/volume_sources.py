"""Volume sources, and the CSI driver that each in-tree volume plugin has migrated to."""

from typing import NamedTuple

from msgspec import field

from berth.kube.objects.meta import Model

AWS_EBS = "ebs.csi.aws.com"
AZURE_DISK = "disk.csi.azure.com"
AZURE_FILE = "file.csi.azure.com"
CINDER = "cinder.csi.openstack.org"
GCE_PD = "pd.csi.storage.gke.io"
PORTWORX = "pxd.portworx.com"
VSPHERE = "csi.vsphere.vmware.com"

MIGRATED_PROVISIONERS = {
    "kubernetes.io/aws-ebs": AWS_EBS,
    "kubernetes.io/azure-disk": AZURE_DISK,
    "kubernetes.io/azure-file": AZURE_FILE,
    "kubernetes.io/cinder": CINDER,
    "kubernetes.io/gce-pd": GCE_PD,
    "kubernetes.io/portworx-volume": PORTWORX,
    "kubernetes.io/vsphere-volume": VSPHERE,
}


class VolumeId(NamedTuple):
    """Identifies one volume. The driver is empty for a volume that no CSI driver serves."""

    driver: str
    handle: str


class InlineDisk(NamedTuple):
    """An in-tree disk in a pod's own spec. Two pods on one node may share it only if both mount it read-only."""

    identity: tuple[str, ...]
    read_only: bool


class CSISource(Model):
    driver: str
    volume_handle: str = ""


class DiskById(Model):
    volume_id: str = field(name="volumeID")


class GCEDisk(Model):
    pd_name: str
    read_only: bool = False


class AzureDisk(Model):
    disk_uri: str = field(name="diskURI")


class AzureFile(Model):
    share_name: str
    secret_name: str = ""


class VsphereDisk(Model):
    volume_path: str


class VolumeSources(Model, kw_only=True):
    """The sources that a pod's volume and a PersistentVolume have in common."""

    csi: CSISource | None = None
    aws_elastic_block_store: DiskById | None = None
    azure_disk: AzureDisk | None = None
    azure_file: AzureFile | None = None
    cinder: DiskById | None = None
    gce_persistent_disk: GCEDisk | None = None
    portworx_volume: DiskById | None = None
    vsphere_volume: VsphereDisk | None = None

    def csi_id(self) -> VolumeId | None:
        return VolumeId(self.csi.driver, self.csi.volume_handle) if self.csi else self.migrated_id()

    def single_node_disk(self) -> VolumeId | None:
        """An in-tree block disk, which attaches to one node at a time."""
        shareable = (
            self.azure_file or self.portworx_volume or (self.gce_persistent_disk and self.gce_persistent_disk.read_only)
        )
        return None if shareable else self.migrated_id()

    def migrated_id(self) -> VolumeId | None:
        if self.aws_elastic_block_store:
            return VolumeId(AWS_EBS, self.aws_elastic_block_store.volume_id.rpartition("/")[2])
        if self.azure_disk:
            return VolumeId(AZURE_DISK, self.azure_disk.disk_uri)
        if self.azure_file:
            return VolumeId(AZURE_FILE, f"{self.azure_file.secret_name}#{self.azure_file.share_name}")
        if self.cinder:
            return VolumeId(CINDER, self.cinder.volume_id)
        if self.gce_persistent_disk:
            return VolumeId(GCE_PD, f"projects/UNSPECIFIED/zones/UNSPECIFIED/disks/{self.gce_persistent_disk.pd_name}")
        if self.portworx_volume:
            return VolumeId(PORTWORX, self.portworx_volume.volume_id)
        if self.vsphere_volume:
            return VolumeId(VSPHERE, self.vsphere_volume.volume_path)
        return None
