"""Which nodes a running pod's volumes and topology keys reach, for code that judges its move without making it."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from berth.cluster.index.node_table import NodeTable
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolume, PersistentVolumeClaim


class BoundVolume(NamedTuple):
    claim: PersistentVolumeClaim
    volume: PersistentVolume
    has_one_user: bool  # no other pod with a node mounts it

    @property
    def reach(self) -> Hashable:
        """Equal for volumes that the same nodes can reach."""
        return self.volume.node_selector, *self.volume.metadata.labels.items()


def bound_volumes(cluster: Cluster, pod: Pod) -> list[BoundVolume] | None:
    """The volumes of a pod that has a node. None unless each is a bound claim that its replacement could use too."""
    row, found = cluster.nodes.infos[pod.node_name].row, []
    for source in pod.volumes:
        key = pod.claim_key(source) if source.persistent_volume_claim else None
        claim = cluster.get(PersistentVolumeClaim, key) if key else None
        if not (claim and claim.bound and (volume := cluster.volumes.volume_of(claim))):
            return None
        if claim.status.phase == "Lost" or claim.metadata.deletion_timestamp:
            return None
        users = cluster.slots.mounted.get(volume.id)
        found.append(BoundVolume(claim, volume, bool(users and users.only(row))))
    return found


def is_per_node(nodes: NodeTable, key: str) -> bool:
    """Whether no two nodes share a value of the label."""
    return nodes.label_memo(
        (is_per_node, key), lambda: bool(np.bincount(nodes.label(key).codes)[1:].max(initial=0) <= 1)
    )
