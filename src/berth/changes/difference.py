"""The objects in which two states of one cluster differ."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from berth.cluster.state import Cluster, WhatIf
from berth.kube.objects.meta import KubeObject


class Edit(NamedTuple):
    kind: type[KubeObject]
    key: str
    old: KubeObject | None
    new: KubeObject | None

    @property
    def versions(self) -> list[KubeObject]:
        return [each for each in (self.old, self.new) if each]


def edits_of(cluster: Cluster, trial: WhatIf) -> list[Edit]:
    """What has been changed so far in a what-if that is still open."""
    edits = (Edit(kind, key, old, cluster.get(kind, key)) for (kind, key), old in trial.before.items())
    return [each for each in edits if each.old != each.new]


@contextmanager
def edited(cluster: Cluster, edits: list[Edit]) -> Iterator[None]:
    """Makes the edits again, until the block ends."""
    with cluster.what_if():
        for each in edits:
            if each.new:
                cluster.upsert(each.new)
            else:
                cluster.delete(each.kind, each.key)
        yield
