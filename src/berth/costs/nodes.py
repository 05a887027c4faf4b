"""The nodes as they are before any step: their groups and prices, and which of them may go or take pods."""

from datetime import datetime

from berth.autoscaler.scale_down.blockers import ScaleDownBlockers
from berth.autoscaler.scale_down.karpenter import kept_by_karpenter, kept_unless_empty
from berth.cluster.image_support import ImageSupport
from berth.cluster.state import Cluster
from berth.costs.prices import node_price
from berth.costs.result import PricedNode
from berth.costs.systems import KnownSystems
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.eviction_runs import eviction_runs
from berth.disruption.policy import EvictionPolicy
from berth.kube.objects.node import INSTANCE_TYPE, ZONE, Node
from berth.kube.well_known import is_leaving, is_virtual
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import Group, find_groups
from berth.nodegroups.template import Template, Wanted, usable_templates
from berth.nodegroups.upcoming import booting_nodes
from berth.reason import Reason

_NO_GROUP = Reason("node-without-group", "it is in no node group", fix="If it may go, select it with a NodeGroup.")
_RESERVED = Reason("capacity-reserved", "it is in a capacity reservation, which is paid for whether it is used or not")
_RESERVED_LABELS = (("karpenter.sh/capacity-type", "reserved"), ("eks.amazonaws.com/capacityType", "CAPACITY_BLOCK"))
_SAMPLED = Reason(
    "offerings-sampled",
    "Too many instance types suit the pods to compare them all, so the steps choose from a sample. "
    "The lower bound covers every type, but is loose: it leaves out their DaemonSets and attach limits.",
)


class CurrentNodes:
    """Reads the cluster once. Steps are then simulated on it, in what-ifs."""

    def __init__(
        self, cluster: Cluster, support: ImageSupport, policy: EvictionPolicy, now: datetime, warnings: list[Reason]
    ) -> None:
        self.cluster, self.now = cluster, now
        self.nodes = {node.name: node for node in cluster.in_order(Node)}
        self.groups = find_groups(cluster, warnings, now)
        self.group_of: dict[str, Group] = {}
        for group in sorted(self.groups, key=lambda group: group.provided is None):
            for node in group.members:  # a node in two groups belongs to the one that made it
                self.group_of.setdefault(node.name, group)
        prices = {name: node_price(cluster, node, self.group_of.get(name)) for name, node in self.nodes.items()}
        self.prices = {name: price for name, price in prices.items() if price is not None}
        pods = Wanted.by_all_pods(cluster).pods
        systems = self.systems = KnownSystems(cluster, support, pods)
        systems.expect(filter(systems.is_wanted, (each.node.labels for g in self.groups for each in g.offerings)))
        # An offering that is of no use must not stand in for one that is, as a spot one would for its priced twin.
        wanted = Wanted(cluster, [systems.confined(pod) for pod in pods], can_add=self._is_of_use)
        self.templates = usable_templates(cluster, self.groups, now, warnings, wanted)
        systems.expect(each.labels for each in self.templates if self.can_add(each))
        self.is_sampled = not wanted.is_exact
        warnings += [_SAMPLED] * self.is_sampled
        self.builder = NodeBuilder(cluster, self.templates)
        self.simulator = DrainSimulator(cluster, policy, now)
        self.simulator.read_before_moving(set(self.nodes))
        self.staying = {group: {node.name for node in group.staying} for group in self.groups}
        self.deleting = {name for name, group in self.group_of.items() if name not in self.staying[group]}
        self._booting = booting_nodes(cluster, self.templates, now)
        # An unpriced node takes no pods, or its room would count as free.
        self.closed = {name for name, node in self.nodes.items() if name not in self.prices or self._is_unsettled(node)}
        self.kept = self._blockers()
        self.only_if_empty = kept_unless_empty(cluster, self.groups, now)
        self.removable = [name for name in self.prices if name not in self.kept]

    def can_add(self, template: Template) -> bool:
        return template.is_available and not template.group.scaling_blocker and self._is_of_use(template)

    def _is_of_use(self, template: Template) -> bool:
        return template.price_per_hour is not None and self.systems.is_wanted(template.labels)

    def zone_of(self, name: str) -> str | None:
        return self.cluster.all(Node)[name].metadata.labels.get(ZONE)

    def described(self) -> list[PricedNode]:
        return [
            PricedNode(
                name,
                self.group_of[name].name if name in self.group_of else None,
                node.metadata.labels.get(INSTANCE_TYPE),
                node.metadata.labels.get(ZONE),
                self.prices.get(name),
            )
            for name, node in self.nodes.items()
        ]

    def _is_unsettled(self, node: Node) -> bool:
        name = node.name
        return name in self._booting or name in self.deleting or node.is_unready or is_leaving(node) or is_virtual(node)

    def _blockers(self) -> dict[str, list[Reason]]:
        """Why each priced node must stay, however much room there is elsewhere."""
        blockers, kept = ScaleDownBlockers(self.simulator, eviction_runs(self.cluster)), {}
        of_group = {group: blockers.of_group(group) for group in self.groups}
        by_pools = kept_by_karpenter(self.cluster, self.groups, self.now)
        for name in self.prices:
            node = self.nodes[name]
            group = self.group_of.get(name)
            reasons = [
                *filter(None, [of_group[group] if group else _NO_GROUP, by_pools.get(name)]),
                *blockers.of_node(node),
            ]
            reasons += self.simulator.budget_blockers(name)
            reasons += [_RESERVED] * any(node.metadata.labels.get(key) == value for key, value in _RESERVED_LABELS)
            if name in self.deleting:
                reasons = [Reason("node-cordoned", "it is being deleted already", node.ref)]
            elif name in self._booting:
                reasons.append(Reason("node-booting", "it is still booting, or lacks a CSI driver", node.ref))
            elif node.is_unready:
                reasons.append(Reason("node-not-ready", "it is not ready, so it cannot be drained", node.ref))
            if reasons:
                kept[name] = list(dict.fromkeys(reasons))
        needed = blockers.upgrade_destinations([name for name in self.prices if name not in kept])
        return kept | {name: [reason] for name, reason in needed.items()}


def describe_new(name: str, template: Template) -> PricedNode:
    labels = template.labels
    return PricedNode(name, template.group.name, labels.get(INSTANCE_TYPE), labels.get(ZONE), template.price_per_hour)
