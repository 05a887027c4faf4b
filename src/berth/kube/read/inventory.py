"""Objects as they were read, before any default is applied."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from berth.config.scheduler import SchedulerSettings, VersionSource
from berth.kube.objects.meta import AnyKind, KubeObject
from berth.kube.read.other_workloads import Unmodelled
from berth.kube.read.reapply import keep_applied_state, order_warning, rollout_warning, shows_applied_state
from berth.kube.read.scope import Sourced
from berth.reason import Reason


class Inventory:
    def __init__(self, scheduler_flags: SchedulerSettings | None = None, keeps_documents: bool = True) -> None:
        self._objects: dict[type[KubeObject], dict[str, Any]] = defaultdict(dict)
        self.warnings: list[Reason] = []
        self.superseded: dict[str, KubeObject] = {}  # by reference, the stored objects that were replaced or left out
        self.keeps_documents = keeps_documents  # whether `workload_documents` is filled
        self.workload_documents: dict[str, Sourced] = {}  # by reference, with the fields that the types leave out
        self.unmodelled: list[Unmodelled] = []
        self.unlisted: set[str] = set()  # kinds that the files may have left out, rather than the cluster has none
        self.snapshot_of: list[str] = []  # the kubeconfig contexts that snapshots were taken from
        self.scheduler = SchedulerSettings()  # what the input states
        self.version_from: VersionSource = "snapshot"
        self.scheduler_flags = scheduler_flags or SchedulerSettings()
        self._sources: dict[type[KubeObject], dict[str, str]] = defaultdict(dict)
        self._main_source: dict[type[KubeObject], str] = {}  # of the objects that `_sources` lacks
        self._generated: Counter[str] = Counter()

    def add(self, found: KubeObject, source: str) -> None:
        """Adds the object, replacing an earlier one of the same kind, namespace and name."""
        meta, kind = found.metadata, type(found)
        if not meta.name:
            self._generated[meta.generate_name] += 1
            meta.name = f"{meta.generate_name}generated-{self._generated[meta.generate_name]}"
        key = found.key
        earlier = self._objects[kind].get(key)
        if earlier is not None and shows_applied_state(earlier) and not found.admitted:
            self.superseded.setdefault(found.ref, earlier)
            found = keep_applied_state(earlier, found)
            self._warn_once(rollout_warning(earlier, found))
        elif earlier is not None and found.admitted and not earlier.admitted:
            self._warn_once(order_warning(self._source_of(earlier), source))
        self._objects[kind][key] = found
        self._sources[kind][key] = source

    def add_all(self, objects: list[KubeObject], source: str) -> None:
        """As `add`, for many objects of one kind that have names."""
        by_key, kind = {found.key: found for found in objects}, type(objects[0])
        if len(by_key) == len(objects) and self._objects[kind].keys().isdisjoint(by_key.keys()):
            self._objects[kind] |= by_key
            if self._main_source.setdefault(kind, source) != source:
                self._sources[kind] |= dict.fromkeys(by_key, source)
        else:
            for found in objects:
                self.add(found, source)

    def _warn_once(self, warning: Reason | None) -> None:
        if warning and warning not in self.warnings:
            self.warnings.append(warning)

    def of(self, kind: type[AnyKind]) -> Collection[AnyKind]:
        return self._objects[kind].values()

    def by_key(self, kind: type[AnyKind]) -> dict[str, AnyKind]:
        """The caller must not change the dict."""
        return self._objects[kind]

    def locate(self, found: KubeObject) -> str:
        """The object's file and name, to start an error message with."""
        return f"{self._source_of(found)}: {found.ref}"

    def _source_of(self, found: KubeObject) -> str:
        return self._sources[type(found)].get(found.key, self._main_source.get(type(found), ""))
