"""Tells the labels that belong to one node from those that a group's next node will have too."""

import re
from collections import Counter, defaultdict
from functools import cached_property

from berth.cluster.state import Cluster
from berth.kube.objects.meta import Labels
from berth.kube.objects.node import HOSTNAME, INSTANCE_TYPE, REGION, ZONE, Node
from berth.kube.objects.storage import CSIDriver, PersistentVolume, VolumeAttachment
from berth.nodegroups.attach_limits import zone_keys
from berth.nodegroups.group import Group
from berth.nodegroups.offering import CAPACITY_TYPE
from berth.nodegroups.pool_labels import POOL_LABELS, pool_of
from berth.nodegroups.provider import SIMULATED_FOR

# Such as openebs.io/nodeid, alpha.eksctl.io/instance-id, k3s.io/internal-ip and topology.topolvm.io/node.
_IDENTITY_KEY = re.compile(
    r"(^|[/.])((node|host|instance|worker|machine)[-_]?(uu)?id|(node|host)[-_]?name|(internal|external|private)-?ip)$"
    r"|^(topology\..*|directpv\.min\.io)/node$",
    re.IGNORECASE,
)
_PLACE_KEY = re.compile(r"zone|region|location|datacenter|rack|site", re.IGNORECASE)
_TERMINATION_PREFIXES = (
    "aws-node-termination-handler/action",
    "aws-node-termination-handler/event-id",
    "cloud.google.com/active-node-maintenance",
    "cloud.google.com/scheduled-maintenance-time",
)


class LabelHints:
    """What the cluster's nodes and volumes show about node labels. Make a new one after those change."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    @cached_property
    def zone_keys(self) -> dict[str, set[str]]:
        return zone_keys(self._cluster)

    def identifying(self, models: list[Node], remembered: Labels) -> set[str]:
        """The keys that every node like these models has, each with a value of its own."""
        if not models:
            return {HOSTNAME, *filter(_IDENTITY_KEY.search, remembered)}
        first, others = models[0], [node.metadata.labels for node in models[1:]]
        labels = first.metadata.labels
        own_names = (first.name, labels.get(HOSTNAME))
        keys = {HOSTNAME} | {key for key, value in labels.items() if value in own_names}
        for key, value in labels.items():
            if key not in keys and all(each.get(key, value) != value for each in others):
                is_suspect = _IDENTITY_KEY.search(key) or self._ties_local_volume(key, labels)
                if is_suspect and value and key not in self._repeated:
                    keys.add(key)
        return keys

    def shared(self, group: Group, models: list[Node]) -> Labels:
        """The labels that all the models have, less those that other nodes show to differ from node to node."""
        labels = models[0].metadata.labels if models else {}
        varying = self._unique_among(group.members) | self._unique_in_pools if len(models) == 1 else set()
        return {
            key: value
            for key, value in labels.items()
            if not (key in varying or key.startswith(_TERMINATION_PREFIXES))
            and all(node.metadata.labels.get(key) == value for node in models)
        }

    def _unique_among(self, pool: list[Node]) -> set[str]:
        """The keys in which two nodes of one zone and type differ, and whose value no two nodes anywhere share."""
        first_of: dict[tuple[str, ...], Labels] = {}
        differing: set[str] = set()
        for node in pool:
            labels = node.metadata.labels
            twin = first_of.setdefault(variant_of(labels), labels)
            differing.update(key for key, value in labels.items() if twin.get(key, value) != value)
        return differing and differing - self._repeated - set(POOL_LABELS)

    @cached_property
    def _unique_in_pools(self) -> set[str]:
        pools = defaultdict(list)
        for node in self._real_nodes:
            pools[pool_of(node)].append(node)
        return {key for name, pool in pools.items() if name for key in self._unique_among(pool)}

    @cached_property
    def _real_nodes(self) -> list[Node]:
        return [node for node in self._cluster.in_order(Node) if SIMULATED_FOR not in node.metadata.annotations]

    @cached_property
    def _repeated(self) -> set[str]:
        """The keys for which some two nodes have the same value."""
        counts = Counter(label for node in self._real_nodes for label in node.metadata.labels.items())
        return {key for (key, _), count in counts.items() if count > 1}

    def _ties_local_volume(self, key: str, labels: Labels) -> bool:
        says_where = _PLACE_KEY.search(key) or labels[key] in (labels.get(ZONE), labels.get(REGION), "true")
        return not says_where and (key, labels[key]) in self._of_local_volumes

    @cached_property
    def _of_local_volumes(self) -> set[tuple[str, str]]:
        """The labels in the node affinity of the volumes that are not known to be attached over a network."""
        cluster = self._cluster
        attaching = {name for name, driver in cluster.all(CSIDriver).items() if driver.spec.attach_required}
        attaching |= {each.spec.attacher for each in cluster.all(VolumeAttachment).values()}
        return {
            (requirement.key, value)
            for volume in cluster.all(PersistentVolume).values()
            if volume.node_selector and volume.id.driver not in attaching
            for term in volume.node_selector.node_selector_terms
            for requirement in term.match_expressions
            if requirement.operator == "In"
            for value in requirement.values
        }


def variant_of(labels: Labels) -> tuple[str, ...]:
    """The zone, instance type and capacity type: what may differ between the templates of one group."""
    return labels.get(ZONE, ""), labels.get(INSTANCE_TYPE, ""), labels.get(CAPACITY_TYPE, "")
