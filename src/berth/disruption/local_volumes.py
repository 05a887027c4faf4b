"""Finds the PersistentVolumes whose data would be lost with a node, whether or not a pod uses them now."""

import re
from collections import defaultdict
from collections.abc import Iterator

from berth.cluster.index.node_match import match_any_term
from berth.cluster.state import Cluster
from berth.disruption.policy import KEEP_NODE_FIX
from berth.kube.objects.node import HOSTNAME, Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolume, PersistentVolumeClaim
from berth.reason import Reason

_PLACE = re.compile(r"(zone|region)(-id)?$")


class LocalVolumes:
    """An index of claimed volumes by the values in their node affinity. Make a new one when a volume changes.

    Each local driver has its own topology key, so every key is indexed. A zone or a region counts only where it has
    the name of its one node.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_value: defaultdict[str | None, dict[str, PersistentVolume]] = defaultdict(dict)
        self._by_place: defaultdict[str | None, dict[str, PersistentVolume]] = defaultdict(dict)
        for volume in cluster.all(PersistentVolume).values():
            for key, value in _affinity(volume) if volume.claim_key and not _is_being_reclaimed(volume) else ():
                (self._by_place if _PLACE.search(key) else self._by_value)[value][volume.name] = volume

    def blockers(self, node: Node, pods: list[Pod]) -> Iterator[Reason]:
        """A reason for each volume that holds data on the node. `pods` are those that a drain would evict."""
        for volume in self._on(node):
            if user := next((pod for pod in pods if volume.claim_key in pod.claim_keys), None):
                message = f"pod {user.key} has a volume that only this node reaches"
                yield Reason("local-data", message, user.ref, KEEP_NODE_FIX)
            else:
                message = f"node {node.name} holds the data of claim {volume.claim_key}"
                fix = "Move the data, and delete the claim and its volume."
                yield Reason("local-volume", message, volume.ref, fix)

    def _on(self, node: Node) -> list[PersistentVolume]:
        names, found = (node.name, node.metadata.labels.get(HOSTNAME)), {}
        for value in {None, node.name, *node.metadata.labels.values()} & self._by_value.keys():
            for name, volume in self._by_value[value].items():
                if (value and value in names) or self._reaches_only(volume, node):
                    found[name] = volume
        for value in self._by_place.keys() & set(names):
            found |= {name: each for name, each in self._by_place[value].items() if self._reaches_only(each, node)}
        return [volume for _, volume in sorted(found.items()) if not self._is_ephemeral(volume)]

    def _reaches_only(self, volume: PersistentVolume, node: Node) -> bool:
        nodes = self._cluster.nodes
        reach = match_any_term(nodes, volume.node_selector)
        return bool(reach[nodes.infos[node.name].row] and reach.sum() == 1)

    def _is_ephemeral(self, volume: PersistentVolume) -> bool:
        """A generic ephemeral volume is deleted with its pod, wherever the pod goes."""
        claim = self._cluster.get(PersistentVolumeClaim, volume.claim_key or "")
        return bool(claim and (owner := claim.metadata.controller) and owner.kind == "Pod")


def _is_being_reclaimed(volume: PersistentVolume) -> bool:
    return volume.status.phase == "Released" and volume.spec.persistent_volume_reclaim_policy == "Delete"


def _affinity(volume: PersistentVolume) -> Iterator[tuple[str, str | None]]:
    """The keys and values of the volume's node affinity. None stands for a requirement with no values to look up."""
    for term in volume.node_selector.node_selector_terms if volume.node_selector else ():
        for requirement in term.match_expressions + term.match_fields:
            for value in requirement.values if requirement.operator == "In" else (None,):
                yield requirement.key, value
