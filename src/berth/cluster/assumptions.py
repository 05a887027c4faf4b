"""Assumed state, as in kube-scheduler's cache: writes still in flight, applied over what the watches report."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.kube.objects.meta import AnyKind, KubeObject
from berth.kube.objects.pod import Pod

Listener = Callable[[KubeObject | None, KubeObject | None], None]
"""Called on each change to the cluster, with the old and the new object. It must not change the cluster."""


@dataclass(slots=True)
class _AssumedPod:
    observed: Pod
    node: str
    writes: list[KubeObject]


class Assumptions:
    """Tracks assumed pods and other assumed writes.

    An assumption ends when a watch shows its result, or when it is forgotten. It never expires on a timer.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.listeners: list[Listener] = []
        self._assumed_pods: dict[str, _AssumedPod] = {}
        self._overwritten: dict[tuple[type[KubeObject], str], KubeObject] = {}

    def observe(self, kind: type[KubeObject], key: str, found: KubeObject | None) -> None:
        """Applies an object from a watch or a list. `found` is None for a deletion."""
        known = self._cluster.get(kind, key)
        version = found.metadata.resource_version if found else ""
        if known and version and version == known.metadata.resource_version:
            return
        self._overwritten.pop((kind, key), None)
        if kind is Pod and (assumed := self._assumed_pods.pop(key, None)):
            if isinstance(found, Pod) and found.needs_node and found.metadata.uid == assumed.observed.metadata.uid:
                assumed.observed = found
                self._assumed_pods[key] = assumed
                found = replace(found, node_name=assumed.node)
            else:
                self._revert(assumed.writes)
        self._set(kind, key, found)

    def place(self, pod: Pod, node: str, writes: Iterable[KubeObject] = ()) -> None:
        """Assumes that the pod is bound to the node, along with `writes` to its claims and volumes."""
        self.forget(pod.key)
        observed = self.observed(Pod, pod.key) or pod
        assumed = self._assumed_pods[pod.key] = _AssumedPod(observed, node, list(writes))
        for written in assumed.writes:
            self.write(written)
        self._overwritten.pop((Pod, pod.key), None)
        self._set(Pod, pod.key, replace(pod, node_name=node))

    def forget(self, key: str, uid: str | None = None) -> None:
        """Forgets an assumed pod. Safe to repeat. With a UID, it leaves a later pod of the same name alone."""
        assumed = self._assumed_pods.get(key)
        if assumed and uid in (None, assumed.observed.metadata.uid):
            del self._assumed_pods[key]
            self._revert(assumed.writes)
            self._set(Pod, key, assumed.observed)

    def forget_all(self) -> None:
        for key in list(self._assumed_pods):
            self.forget(key)
        while self._overwritten:
            (kind, key), observed = self._overwritten.popitem()
            self._set(kind, key, observed)

    def write(self, changed: KubeObject) -> None:
        """Assumes a change to an object, until the watch shows any newer version of it."""
        kind, key = type(changed), changed.key
        if known := self._cluster.get(kind, key):
            self._overwritten.setdefault((kind, key), known)
            self._set(kind, key, changed)

    def observed(self, kind: type[AnyKind], key: str) -> AnyKind | None:
        """The object as the watch last reported it, without assumed changes."""
        assumed = self._assumed_pods.get(key) if kind is Pod else None
        found = assumed.observed if assumed else self._overwritten.get((kind, key))
        return found if isinstance(found, kind) else self._cluster.get(kind, key)

    def assumed_node(self, key: str, uid: str) -> str | None:
        assumed = self._assumed_pods.get(key)
        return assumed.node if assumed and assumed.observed.metadata.uid == uid else None

    def __len__(self) -> int:
        return len(self._assumed_pods)

    def _revert(self, writes: list[KubeObject]) -> None:
        """Reverts the assumed writes that are still in effect.

        One that reached the server returns through its watch.
        """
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
