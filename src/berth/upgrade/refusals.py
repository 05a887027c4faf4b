"""Remembers why simulated drains were refused, so that a node is simulated again only when that can have changed."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from berth.cluster.index.arrays import NodeBits, as_bits
from berth.cluster.state import Cluster
from berth.disruption.pdb import AFFECTS_PDB_STATUS
from berth.disruption.pod_change import PodChange
from berth.disruption.policy import Fate
from berth.disruption.simulate import Removal
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import VolumeAttachment
from berth.upgrade.destinations import possible_destinations
from berth.upgrade.pools import is_down


@dataclass(slots=True)
class Refusal:
    """Why the last simulated drain of a node did not let it start."""

    fate: Fate
    destinations: NodeBits  # the nodes that the pod which lacked room could use; none if room was not the cause
    while_idle: bool  # no other node was in progress, so waiting for one is unlikely to help
    disruptions: Counter[str] = field(default_factory=Counter)  # by budget, if all it lacked was that many at once
    is_current: bool = True
    serial: int = field(default_factory=count().__next__)  # higher for a later refusal


class Refusals:
    """The last refusal of each node. Tell it of each change outside a what-if, and call `review` before reading.

    It only saves work. While no node is in progress the picker simulates every node, so none is left out because of it.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.by_node: dict[str, Refusal] = {}
        self._reserved_on: dict[str, str] = {}  # by pod, the node on which room was last kept for it
        self._freed: set[str] = set()  # the nodes that may have gained room since the last review
        self._all_outdated = False

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """For a change to anything but a pod."""
        if not self.by_node:
            return
        match found := new or old:
            case Node() if isinstance(old, Node) and old.metadata.labels == found.metadata.labels:
                if new and not is_down(found):
                    self._freed.add(found.name)
            case VolumeAttachment():
                if not new:
                    self._freed.add(found.spec.node_name)
            case _ if not (old and new and isinstance(found, AFFECTS_PDB_STATUS)):
                self._all_outdated = True

    def notice_pod(self, change: PodChange) -> None:
        if not self.by_node:
            return
        pod, old = change.pod, change.old
        has_left = not change.new or pod.finished
        if not (has_left or change.is_terminating or old is None or old.node_name != pod.node_name):
            return
        if refusal := self.by_node.get(pod.node_name):
            refusal.is_current = False
        if has_left and (node := self._cluster.get(Node, pod.node_name)) and not is_down(node):
            self._freed.add(node.name)
        if (has_left or not change.is_terminating) and (reserved_on := self._reserved_on.pop(change.key, None)):
            self._freed.add(reserved_on)

    def reserved(self, removal: Removal) -> None:
        """Notes where room is kept for pods that are on the move, since it is free again once they have moved."""
        self._reserved_on |= removal.moves

    def review(self, left: set[str]) -> None:
        """Marks the refusals that may no longer hold, and forgets those of nodes that have started."""
        for name in self.by_node.keys() - left:
            del self.by_node[name]
        if not self.by_node:
            self._reserved_on.clear()
        elif self._freed or self._all_outdated:
            freed = as_bits(self._cluster.nodes.named(*self._freed))
            for each in self.by_node.values():
                each.is_current &= not (self._all_outdated or each.destinations & freed)
        self._freed, self._all_outdated = set(), False


def destinations_lacking_room(cluster: Cluster, pods: list[Pod], removal: Removal) -> NodeBits:
    """The nodes on which more room could help the first of these pods that the removal left unplaced."""
    unplaced = (pod for reason in removal.unplaced for pod in pods if pod.ref == reason.object)
    return as_bits(possible_destinations(cluster, pod)) if (pod := next(unplaced, None)) else 0
