"""Which volumes take an attach slot on which node."""

from typing import NamedTuple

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
_Holder = Pod | VolumeAttachment


class _Entry(NamedTuple):
    volumes: tuple[VolumeId, ...]
    looked_up: tuple[_Key, ...]


class SlotLedger:
    """A holder's volumes follow from claims, volumes and classes, and are booked again when one of those changes."""

    def __init__(self, store: Store, nodes: NodeTable, catalog: VolumeCatalog) -> None:
        self._store = store
        self._nodes = nodes
        self._catalog = catalog
        self.mounted: SparseCounters[VolumeId] = SparseCounters()  # needed by a pod on the node
        self.attached: SparseCounters[VolumeId] = SparseCounters()
        self._entries: dict[_Key, _Entry] = {}
        self._dependents: Grouped[_Key, _Key, _Holder] = Grouped()

    def count(self, holder: _Holder, change: int) -> None:
        key = (type(holder), holder.key)
        if change > 0:
            entry = self._entries[key] = self._resolve(holder)
            for source in entry.looked_up:
                self._dependents.put(source, key, holder)
        else:
            entry = self._entries.pop(key)
            for source in entry.looked_up:
                self._dependents.drop(source, key)
        if isinstance(holder, Pod):
            info = self._nodes.change(holder.node_name)
            for volume in entry.volumes:
                self._book(info, volume, self.mounted, change)
        else:
            info = self._nodes.change(holder.spec.node_name)
            info.attachments += change
            self._book(info, entry.volumes[0], self.attached, change).refused += change * holder.refused_as_full

    def volumes_of(self, pod: Pod) -> tuple[VolumeId, ...]:
        """The pod must hold a place, and have volumes."""
        return self._entries[Pod, pod.key].volumes

    def rebook(self, kind: type[KubeObject], key: str) -> None:
        """Call after the object has changed."""
        if (kind, key) in self._dependents:
            for holder in list(self._dependents[kind, key].values()):
                self.count(holder, -1)
                self.count(holder, 1)

    def _book(self, info: NodeInfo, volume: VolumeId, book: SparseCounters[VolumeId], change: int) -> SlotUse:
        use = info.slots.get(volume.driver) or info.slots.setdefault(volume.driver, SlotUse())
        before = book.holds(volume, info.row)
        book.add(volume, info.row, change)
        if before != book.holds(volume, info.row):
            if book is self.attached:
                use.attached += change
            if not (self.mounted if book is self.attached else self.attached).holds(volume, info.row):
                use.taken += change
        return use

    def _resolve(self, holder: _Holder) -> _Entry:
        if isinstance(holder, VolumeAttachment):
            source = (PersistentVolume, holder.spec.source.persistent_volume_name)
            return _Entry((self._catalog.attachment_id(holder),), (source,))
        volumes = set()
        looked_up: set[_Key] = set()
        for volume in holder.volumes:
            if (claim_key := holder.claim_key(volume)) is None:
                if migrated := volume.migrated_id():
                    volumes.add(migrated)
                continue
            looked_up.add((PersistentVolumeClaim, claim_key))
            if claim := self._store.get(PersistentVolumeClaim, claim_key):
                volumes.add(self._catalog.claim_id(claim))
                looked_up.add((PersistentVolume, claim.spec.volume_name))
                looked_up.add((StorageClass, claim.class_name or ""))
        return _Entry(tuple(volumes), tuple(looked_up))
