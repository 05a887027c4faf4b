"""Which volumes take an attach slot on which node."""

from typing import NamedTuple, cast

from berth.cluster.index.grouped import Grouped
from berth.cluster.index.node_info import NodeInfo, SlotUse
from berth.cluster.index.node_table import NodeTable
from berth.cluster.index.sparse_counter import SparseCounters
from berth.cluster.index.volume_catalog import VolumeCatalog
from berth.cluster.store import Store
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeAttachment
from berth.kube.objects.volume_sources import VolumeId

_Key = tuple[type[KubeObject], str]
_VolumeUser = Pod | VolumeAttachment
_LOOKED_UP = (PersistentVolumeClaim, PersistentVolume, StorageClass)


class _Entry(NamedTuple):
    volumes: tuple[VolumeId, ...]
    looked_up: tuple[_Key, ...]


class SlotLedger:
    """Counts the volumes of pods and VolumeAttachments against each node's attach limits.

    Those volumes depend on claims, PersistentVolumes and StorageClasses, and are counted again when one changes.
    """

    def __init__(self, store: Store, nodes: NodeTable, catalog: VolumeCatalog) -> None:
        self._store = store
        self._nodes = nodes
        self._catalog = catalog
        self.mounted: SparseCounters[VolumeId] = SparseCounters()  # needed by a pod on the node
        self.attached: SparseCounters[VolumeId] = SparseCounters()
        self._entries: dict[_Key, _Entry] = {}
        # By claim, volume or class, the pods and attachments that looked it up. Built when `rebook` first needs it.
        self._dependents: Grouped[_Key, _Key, None] | None = None

    def count(self, user: _VolumeUser, change: int) -> None:
        key = (type(user), user.key)
        if change > 0:
            entry = self._entries[key] = self._resolve(user)
        else:
            entry = self._entries.pop(key)
        if self._dependents is not None:
            for source in entry.looked_up:
                if change > 0:
                    self._dependents.put(source, key, None)
                else:
                    self._dependents.drop(source, key)
        if isinstance(user, Pod):
            info = self._nodes.change(user.node_name)
            for volume in entry.volumes:
                self._count_volume(info, volume, self.mounted, change)
        else:
            info = self._nodes.change(user.spec.node_name)
            (info.attachments.add if change > 0 else info.attachments.remove)(user.name)
            self._count_volume(info, entry.volumes[0], self.attached, change).refused += change * user.refused_as_full

    def volumes_of(self, pod: Pod) -> tuple[VolumeId, ...]:
        """The volumes that the pod needs attached, even if it is not running, or a what-if has deleted it."""
        return (self._entries.get((Pod, pod.key)) or self._resolve(pod)).volumes

    def rebook(self, kind: type[KubeObject], key: str) -> None:
        """Counts again the pods and VolumeAttachments that depend on this object.

        Call it after the object has changed.
        """
        if not (self._entries and kind in _LOOKED_UP):
            return
        if self._dependents is None:
            self._dependents = Grouped()
            for dependent, entry in self._entries.items():
                for source in entry.looked_up:
                    self._dependents.put(source, dependent, None)
        for its_kind, its_key in list(self._dependents.get((kind, key), ())):
            user = cast(_VolumeUser, self._store.all(its_kind)[its_key])
            self.count(user, -1)
            self.count(user, 1)

    def _count_volume(
        self, info: NodeInfo, volume: VolumeId, counters: SparseCounters[VolumeId], change: int
    ) -> SlotUse:
        use = info.slots.get(volume.driver) or info.slots.setdefault(volume.driver, SlotUse())
        before = counters.holds(volume, info.row)
        counters.add(volume, info.row, change)
        if before != counters.holds(volume, info.row):
            if counters is self.attached:
                use.attached += change
            if not (self.mounted if counters is self.attached else self.attached).holds(volume, info.row):
                use.taken += change
        return use

    def _resolve(self, user: _VolumeUser) -> _Entry:
        if isinstance(user, VolumeAttachment):
            source = (PersistentVolume, user.spec.source.persistent_volume_name)
            return _Entry((self._catalog.attachment_id(user),), (source,))
        volumes = set()
        looked_up: set[_Key] = set()
        for volume in user.volumes:
            if (claim_key := user.claim_key(volume)) is None:
                if migrated := volume.migrated_id():
                    volumes.add(migrated)
                continue
            looked_up.add((PersistentVolumeClaim, claim_key))
            if claim := self._store.get(PersistentVolumeClaim, claim_key):
                volumes.add(self._catalog.claim_id(claim))
                looked_up.add((PersistentVolume, claim.spec.volume_name))
                looked_up.add((StorageClass, claim.class_name or ""))
        return _Entry(tuple(volumes), tuple(looked_up))
