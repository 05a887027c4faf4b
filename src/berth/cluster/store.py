"""The objects of one cluster, by kind and key."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

from berth.cluster.replica_runs import replica_runs
from berth.kube.objects.meta import AnyKind, KubeObject, Labels
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace, PodDisruptionBudget
from berth.kube.objects.workloads import WORKLOAD_KINDS, Workload

_WORKLOAD_KINDS = frozenset(WORKLOAD_KINDS)


class Owners(NamedTuple):
    """An object's owners, as the functions of `cluster.owners` give them."""

    controller: Workload | None
    workload: Workload | None
    topmost: str | None
    with_replicas: str | None


class Store:
    def __init__(self) -> None:
        self._objects: dict[type[KubeObject], dict[str, Any]] = defaultdict(dict)
        self.revision: Counter[type[KubeObject]] = Counter()
        # For `cluster.owners`, until a workload changes: by a controller that is here, and by a workload's `ref`.
        self.known_owners: dict[tuple[str, str, str, str], Owners] = {}
        self.known_workloads: dict[str, Workload] = {}
        # For `disruption.drain_facts`, until a workload or a budget changes.
        self.known_of_replicas: dict[Hashable, Any] = {}
        self._runs: tuple[int, list[list[Pod]]] = 0, []  # with the revision of the pods

    def get(self, kind: type[AnyKind], key: str) -> AnyKind | None:
        return self._objects[kind].get(key)

    def all(self, kind: type[AnyKind]) -> dict[str, AnyKind]:
        """The objects of one kind, by key and in no fixed order. The caller must not change the dict."""
        return self._objects[kind]

    def in_order(self, kind: type[AnyKind]) -> list[AnyKind]:
        objects = self._objects[kind]
        return [objects[key] for key in sorted(objects)]

    def replica_runs(self) -> list[list[Pod]]:
        """The `replica_runs` of all pods, which are kept until a pod changes. The caller must not change them."""
        if self._runs[0] != self.revision[Pod]:
            self._runs = self.revision[Pod], list(replica_runs(self._objects[Pod].values()))
        return self._runs[1]

    def namespace_labels(self, name: str) -> Labels:
        namespace = self.get(Namespace, name)
        return (namespace.metadata.labels if namespace else {}) | {"kubernetes.io/metadata.name": name}

    def _store_all(self, kind: type[AnyKind], objects: dict[str, AnyKind]) -> None:
        self._objects[kind] |= objects
        self.revision[kind] += len(objects)
        for known in (self.known_owners, self.known_workloads, self.known_of_replicas):
            known.clear()

    def _swap(self, kind: type[AnyKind], key: str, new: AnyKind | None) -> AnyKind | None:
        objects = self._objects[kind]
        old: AnyKind | None = objects.get(key)
        if new is not None:
            objects[key] = new
        elif old is not None:
            del objects[key]
        self.revision[kind] += 1
        if kind in _WORKLOAD_KINDS:
            self.known_owners.clear()
            self.known_workloads.clear()
        if kind in _WORKLOAD_KINDS or kind is PodDisruptionBudget:
            self.known_of_replicas.clear()
        return old
