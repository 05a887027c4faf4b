"""A snapshot of an informer cache, which a thread can plan on while the watches keep updating the cache."""

from berth.catalog.file import read_catalog
from berth.cluster.assumptions import Listener
from berth.cluster.forgetting import forget_gone
from berth.cluster.state import Cluster
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject

Changes = dict[tuple[type[KubeObject], str], KubeObject | None]


class ClusterSnapshot:
    def __init__(self, source: Cluster, catalog: str | None = None) -> None:
        """`catalog` is the path of a catalog of instance types, to use instead of the bundled one."""
        self.cluster, self._source = Cluster(), source
        self.cluster.reconfigure(source.scheduler_config)
        self.cluster.catalog = read_catalog(catalog) if catalog else None
        self._changes: Changes = {
            (kind, key): found for kind in REGISTRY.kinds for key, found in source.all(kind).items()
        }
        self._added = set(self._changes)  # those of the changes whose objects the snapshot does not have

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """An object that comes and goes between two steps leaves nothing, since the next step may be long in coming."""
        if (found := new or old) is None:
            return
        key = type(found), found.key
        if old is None and key not in self._changes:
            self._added.add(key)
        if new is None and key in self._added:
            self._added.remove(key)
            del self._changes[key]
        else:
            self._changes[key] = new

    def take_changes(self) -> Changes:
        """Returns the changes since the last call.

        Call it on the event loop, and pass them to `apply` in the thread.
        """
        changes, self._changes, self._added = self._changes, {}, set()
        return changes

    def apply(self, changes: Changes, listener: Listener | None = None) -> None:
        """Tells the listener of each change, with the old object and the new."""
        self.cluster.reconfigure(self._source.scheduler_config)
        for (kind, key), found in changes.items():
            old = self.cluster.get(kind, key) if listener else None
            if found is None:
                self.cluster.delete(kind, key)
            else:
                self.cluster.upsert(found)
            if listener and (old or found):
                listener(old, found)
        forget_gone(self.cluster)
