"""Writes that are on their way to the API server, laid over what the watches report."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.kube.objects.meta import AnyKind, KubeObject
from berth.kube.objects.pod import Pod

Listener = Callable[[KubeObject | None, KubeObject | None], None]
"""Told of each change to the cluster, as the object before and after. It must not change the cluster."""


@dataclass(slots=True)
class _Placement:
    observed: Pod
    node: str
    writes: list[KubeObject]


class Assumptions:
    """An assumption ends when a watch shows what became of it, or when it is forgotten. Never on a timer."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.listeners: list[Listener] = []
        self._placements: dict[str, _Placement] = {}
        self._overwritten: dict[tuple[type[KubeObject], str], KubeObject] = {}

    def observe(self, kind: type[KubeObject], key: str, found: KubeObject | None) -> None:
        """Takes what a watch or a list reports."""
        known = self._cluster.get(kind, key)
        version = found.metadata.resource_version if found else ""
        if known and version and version == known.metadata.resource_version:
            return
        self._overwritten.pop((kind, key), None)
        if kind is Pod and (placement := self._placements.pop(key, None)):
            if isinstance(found, Pod) and found.needs_node and found.metadata.uid == placement.observed.metadata.uid:
                placement.observed = found
                self._placements[key] = placement
                found = replace(found, node_name=placement.node)
            else:
                self._take_back(placement.writes)
        self._set(kind, key, found)

    def place(self, pod: Pod, node: str, writes: Iterable[KubeObject] = ()) -> None:
        """Counts the pod on the node, with the changes to claims and volumes that go with that."""
        self.forget(pod.key)
        observed = self.observed(Pod, pod.key) or pod
        placement = self._placements[pod.key] = _Placement(observed, node, list(writes))
        for written in placement.writes:
            self.write(written)
        self._overwritten.pop((Pod, pod.key), None)
        self._set(Pod, pod.key, replace(pod, node_name=node))

    def forget(self, key: str, uid: str | None = None) -> None:
        """Safe to repeat. With a UID, it leaves a later pod of the same name alone."""
        placement = self._placements.get(key)
        if placement and uid in (None, placement.observed.metadata.uid):
            del self._placements[key]
            self._take_back(placement.writes)
            self._set(Pod, key, placement.observed)

    def forget_all(self) -> None:
        for key in list(self._placements):
            self.forget(key)
        while self._overwritten:
            (kind, key), observed = self._overwritten.popitem()
            self._set(kind, key, observed)

    def write(self, changed: KubeObject) -> None:
        """Holds until any newer version of the object is seen."""
        kind, key = type(changed), changed.key
        if known := self._cluster.get(kind, key):
            self._overwritten.setdefault((kind, key), known)
            self._set(kind, key, changed)

    def observed(self, kind: type[AnyKind], key: str) -> AnyKind | None:
        """The object without anything that is assumed of it."""
        placement = self._placements.get(key) if kind is Pod else None
        found = placement.observed if placement else self._overwritten.get((kind, key))
        return found if isinstance(found, kind) else self._cluster.get(kind, key)

    def assumed_node(self, key: str, uid: str) -> str | None:
        placement = self._placements.get(key)
        return placement.node if placement and placement.observed.metadata.uid == uid else None

    def __len__(self) -> int:
        return len(self._placements)

    def _take_back(self, writes: list[KubeObject]) -> None:
        """Only those that still stand. One that reached the server comes back through its watch."""
        for written in writes:
            kind, key = type(written), written.key
            if self._cluster.get(kind, key) is written:
                self._set(kind, key, self._overwritten.pop((kind, key)))

    def _set(self, kind: type[KubeObject], key: str, new: KubeObject | None) -> None:
        old = self._cluster.get(kind, key)
        if new is None:
            self._cluster.delete(kind, key)
        else:
            self._cluster.upsert(new)
        for listener in self.listeners if old or new else ():
            listener(old, new)
