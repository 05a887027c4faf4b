"""A cluster in memory, with its indexes. Files and watches change it through `upsert` and `delete`, in any order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from berth.catalog.instance_type import Catalog
from berth.cluster.devices.ledger import DeviceLedger
from berth.cluster.driver_health import drivers_served_by
from berth.cluster.index.fill_nodes import fill_nodes
from berth.cluster.index.gangs import Gangs
from berth.cluster.index.grouped import Grouped
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.index.node_table import NodeTable
from berth.cluster.index.occupancy import Occupancy
from berth.cluster.index.pod_search import PodSearch
from berth.cluster.index.quota_ledger import QuotaLedger
from berth.cluster.index.selector_index import SelectorIndex
from berth.cluster.index.slot_ledger import SlotLedger
from berth.cluster.index.storage_capacity import StorageCapacity
from berth.cluster.index.volume_catalog import VolumeCatalog
from berth.cluster.operators.built_in import BUILT_IN
from berth.cluster.operators.operator import OperatorTable
from berth.cluster.scheduler_config import SchedulerConfig, Scoring, with_scoring
from berth.cluster.store import Store
from berth.config.scheduler import SchedulerSummary
from berth.kube.objects.meta import AnyKind, KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace, PodDisruptionBudget, Service
from berth.kube.objects.shape import Shape
from berth.kube.objects.storage import CSINode, PersistentVolume, PersistentVolumeClaim, VolumeAttachment
from berth.kube.objects.workloads import WORKLOAD_KINDS
from berth.kube.selectors import compile_selector, equal_to


@dataclass
class WhatIf:
    """The changes made inside one `Cluster.what_if` block."""

    before: dict[tuple[type[KubeObject], str], KubeObject | None] = field(default_factory=dict)  # by kind and key
    kept: bool = False

    def keep(self) -> None:
        """Keeps the changes when the block ends. An enclosing what-if still undoes them."""
        self.kept = True


class Cluster(Store):
    def __init__(self) -> None:
        super().__init__()
        self.scheduler_config = SchedulerConfig()
        self.scheduler_summary: SchedulerSummary | None = None  # where that came from, for a result's `input`
        self.startup_taints: tuple[str, ...] = ()  # keys, or prefixes ending in "/", beyond those that Berth knows
        self._operators = BUILT_IN
        self.catalog: Catalog | None = None  # the user's; `nodegroups.instance_types` falls back on the bundled one
        self._nodes = NodeTable()
        self.pods = PodSearch(self)
        self.occupancy = Occupancy(self._nodes, self.pods)
        self.volumes = VolumeCatalog(self)
        self.slots = SlotLedger(self, self._nodes, self.volumes)
        self.storage = StorageCapacity(self, self._nodes)
        self.devices = DeviceLedger(self, self._nodes)
        self.quotas = QuotaLedger(self, self.pods)
        self.gangs = Gangs(self)
        self.pending: dict[str, Pod] = {}
        self.nominees: Grouped[str, str, Pod] = Grouped()  # by their nominated node
        self.services: SelectorIndex[str] = SelectorIndex()
        self.budgets: SelectorIndex[str] = SelectorIndex()
        self._what_ifs: list[WhatIf] = []

    @property
    def nodes(self) -> NodeTable:
        self._nodes.sync()
        return self._nodes

    @property
    def operators(self) -> OperatorTable:
        return self._operators

    @operators.setter
    def operators(self, table: OperatorTable) -> None:
        self._operators = table
        self.known_of_replicas.clear()

    def node_info(self, name: str) -> NodeInfo | None:
        """One node's pods and attach slots. Unlike `nodes`, this does not bring the arrays up to date."""
        return self._nodes.infos.get(name)

    def upsert(self, found: KubeObject) -> None:
        self._apply(type(found), found.key, found)

    def set_pod(self, key: str, pod: Pod | None) -> Pod | None:
        """As `upsert`, or with None as `delete`, for a caller that has the key. Returns the pod that was there."""
        old = self._replace_pod(key, pod)
        if self._what_ifs:
            self._what_ifs[-1].before.setdefault((Pod, key), old)
        return old

    def add_all(self, kind: type[AnyKind], objects: dict[str, AnyKind]) -> None:
        """As `upsert` for each object, by its key. The cluster must have none of that kind, and no open what-if."""
        self._store_all(kind, objects)
        if kind is Pod:
            self._count_all_pods()
        elif kind is Node:
            for key, node in self.all(Node).items():
                self._nodes.set_node(key, node)
        elif kind not in WORKLOAD_KINDS:  # no index has those
            for key, found in objects.items():
                self._count_other(key, found, 1)
                self.slots.rebook(kind, key)

    def _count_all_pods(self) -> None:
        """Indexes the pods that `add_all` has just stored. The nodes look empty meanwhile, so it must not `sync`."""
        all_keys, rows = iter(self.all(Pod)), dict[str, int]()
        bound_keys, bound, bound_rows = list[str](), list[Pod](), list[int]()
        for run in self.replica_runs():
            keys, shape, start = list(islice(all_keys, len(run))), run[0].shape, len(bound)
            self.pods.add_keys(run[0].metadata.namespace, keys)
            counts_each = self.quotas.totals or shape.pod_group or shape.spec.resource_claims
            for key, pod in zip(keys, run, strict=True):
                if counts_each or pod.own_claims or pod.host_folders:
                    self._count_pod(key, pod, 1)
                if pod.occupies_node:
                    if pod.node_name not in rows:
                        rows[pod.node_name] = self._nodes.change(pod.node_name).row
                    bound_keys.append(key)
                    bound.append(pod)
                    if pod.volumes:
                        self.slots.count(pod, 1)
                elif pod.needs_node:
                    self._count_pending(key, pod, 1)
            if replicas := bound[start:]:
                self.occupancy.add_replicas(replicas, its_rows := [rows[pod.node_name] for pod in replicas])
                bound_rows += its_rows
        fill_nodes(self._nodes.each(slice(None)), bound_keys, bound, bound_rows)

    def delete(self, kind: type[KubeObject], key: str) -> None:
        self._apply(kind, key, None)

    @contextmanager
    def what_if(self) -> Iterator[WhatIf]:
        """Undoes every upsert and delete made inside the block. What-ifs nest, and must not span an `await`."""
        trial = WhatIf()
        self._what_ifs.append(trial)
        try:
            yield trial
        finally:
            self._what_ifs.pop()
            if not trial.kept:
                for (kind, key), old in reversed(trial.before.items()):
                    if self._objects[kind].get(key) is not old:
                        self._replace(kind, key, old)
            elif self._what_ifs:
                for changed, old in trial.before.items():
                    self._what_ifs[-1].before.setdefault(changed, old)

    @property
    def open_what_ifs(self) -> int:
        return len(self._what_ifs)

    def earlier_versions(self, depth: int) -> dict[str, Pod | None]:
        """The pods that the open what-ifs beyond the first `depth` have changed, as they were before. None if new."""
        return {
            key: old if isinstance(old, Pod) else None
            for trial in reversed(self._what_ifs[depth:])
            for (kind, key), old in trial.before.items()
            if kind is Pod
        }

    def as_filtered(self, pod: Pod) -> Shape:
        """The pod's shape as the filters of its profile see it. See `ProfileConfig.as_filtered`."""
        config = self.scheduler_config
        return config.profile_for(pod.shape).as_filtered(pod.shape) if config.profiles else pod.shape

    def reconfigure(self, config: SchedulerConfig) -> None:
        """Takes on another version or other profiles, and keeps the `scoring` that it has."""
        config = with_scoring(config, self.scheduler_config.scoring)
        if config != self.scheduler_config:
            self.scheduler_config = config
            self._nodes.clear_memos()

    @contextmanager
    def scored_by(self, scoring: Scoring | None) -> Iterator[None]:
        """Sets the scheduler's resource scoring strategy until the block ends. None keeps the configured one."""
        config = self.scheduler_config
        self.scheduler_config = with_scoring(config, scoring)
        try:
            yield
        finally:
            self.scheduler_config = config

    def _apply(self, kind: type[KubeObject], key: str, new: KubeObject | None) -> None:
        old = self._replace(kind, key, new)
        if self._what_ifs:
            self._what_ifs[-1].before.setdefault((kind, key), old)

    def _replace(self, kind: type[KubeObject], key: str, new: KubeObject | None) -> KubeObject | None:
        if kind is Pod:
            return self._replace_pod(key, new)  # type: ignore[arg-type]  # `kind` says what it is
        old = self._swap(kind, key, new)
        if kind is Node:
            self._nodes.set_node(key, self.get(Node, key))
        else:
            for found, change in ((old, -1), (new, 1)):
                if found is not None:
                    self._count_other(key, found, change)
            self.slots.rebook(kind, key)
        return old

    def _replace_pod(self, key: str, new: Pod | None) -> Pod | None:
        old = self._swap(Pod, key, new)
        is_relabelled = old is None or new is None or old.metadata.labels != new.metadata.labels
        if old is not None:
            self._count_pod(key, old, -1)
            if new is not None and not is_relabelled and _stays(old, new):
                self._count_pod(key, new, 1)
                self._change_status(key, old, new)
                return old
            if is_relabelled:
                self.pods.count_pod(key, old, -1)
            self._count_place(key, old, -1)
        if new is not None:
            if is_relabelled:
                self.pods.count_pod(key, new, 1)
            self._count_pod(key, new, 1)
            self._count_place(key, new, 1)
        return old

    def _change_status(self, key: str, old: Pod, new: Pod) -> None:
        """For a pod that uses the same of the same node as before."""
        info = self._nodes.change_pods(new.node_name)
        info.pods[key] = new
        if old.metadata is not new.metadata and (change := old.terminating - new.terminating):
            self.occupancy.count_terminating(new, info.row, change)

    def _count_pod(self, key: str, pod: Pod, change: int) -> None:
        if self.quotas.totals:
            self.quotas.count(pod, change)
        if pod.shape.pod_group:
            self.gangs.count(key, pod, change)
        if pod.own_claims or pod.shape.spec.resource_claims:
            self.devices.count_pod(key, pod, change)
        if pod.host_folders and pod.node_name and drivers_served_by(pod):
            self._nodes.change(pod.node_name).count_csi_plugin(key, pod, change)

    def _count_place(self, key: str, pod: Pod, change: int) -> None:
        """Counts the pod on its node, or as pending."""
        if pod.occupies_node:
            info = self._nodes.change_pods(pod.node_name)
            info.count_pod(key, pod, change)
            self.occupancy.count_pod(pod, info.row, change)
            if pod.volumes:
                self.slots.count(pod, change)
        elif pod.needs_node:
            self._count_pending(key, pod, change)

    def _count_pending(self, key: str, pod: Pod, change: int) -> None:
        if change > 0:
            self.pending[key] = pod
        else:
            del self.pending[key]
        if node := pod.nominated_node:
            if change > 0:
                self.nominees.put(node, key, pod)
            else:
                self.nominees.drop(node, key)
            if node in self._nodes.infos:
                self._nodes.change_pods(node)  # for the caches that count its nominees

    def _count_other(self, key: str, found: KubeObject, change: int) -> None:
        self.volumes.count_drivers(found, change)
        self.quotas.count_other(found, change)
        self.devices.count(key, found, change)
        match found:
            case PersistentVolume():
                self.volumes.count_volume(found, change)
                self.slots.rebook(PersistentVolumeClaim, found.claim_key or "")
            case PersistentVolumeClaim():
                self.storage.count(found, change)
            case VolumeAttachment():
                self.slots.count(found, change)
            case CSINode():
                self._nodes.change(key).attach_limits = found.limits if change > 0 else None
            case Namespace():
                self.occupancy.namespace_labels_changed()
            case Service() if change > 0 and found.spec.selector:
                self.services.add(key, equal_to(found.spec.selector), found.metadata.namespace)
            case Service():
                self.services.discard(key)
            case PodDisruptionBudget() if change > 0:
                self.budgets.add(key, compile_selector(found.spec.selector), found.metadata.namespace)
            case PodDisruptionBudget():
                self.budgets.discard(key)


def _stays(old: Pod, new: Pod) -> bool:
    """Whether both use the same of the same node."""
    is_alike = old.node_name == new.node_name and old.shape is new.shape and old.volumes == new.volumes
    return is_alike and old.occupies_node and new.occupies_node
