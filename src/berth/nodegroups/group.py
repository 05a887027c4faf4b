"""Node groups: declared by NodeGroup objects, reported by providers, or discovered from the labels of nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import chain, count, islice, repeat

from msgspec import structs

from berth.catalog.instance_type import InstanceType
from berth.cluster.index.node_match import match_labels
from berth.cluster.state import Cluster
from berth.kube.objects.meta import Labels
from berth.kube.objects.node import INSTANCE_TYPE, Node, Taint
from berth.kube.objects.node_group import NodeGroup, NodeGroupSpec, Remembered
from berth.kube.read.input_limits import MAX_ADDED_NODES
from berth.kube.selectors import LabelSelector, compile_selector
from berth.kube.unreadable import not_understood
from berth.kube.well_known import is_virtual
from berth.nodegroups.instance_types import entry_for, is_spot, types_named
from berth.nodegroups.offering import NodeDescription, Offering
from berth.nodegroups.pool_labels import pool_of
from berth.nodegroups.provider import (
    SIMULATED_FOR,
    UPCOMING_INFIX,
    Instance,
    InstanceState,
    NodeGroupProvider,
    ProvidedGroup,
    ScalingOptions,
    name_taken,
)
from berth.nodegroups.providers.registry import PROVIDERS
from berth.reason import Reason, some_of


@dataclass(frozen=True, eq=False)
class Group:
    """A node group as it stood when `find_groups` ran."""

    name: str
    spec: NodeGroupSpec  # with the size bounds that are in force
    members: list[Node]  # sorted by name
    provider: NodeGroupProvider | None = None
    provided: ProvidedGroup | None = None  # what the provider reports
    remembered: Remembered | None = None
    # Nodes that are requested and have not registered: a name for each, and its offering if that is known.
    upcoming: Mapping[str, Offering | None] = field(default_factory=dict)
    boot_timed_out: frozenset[str] = frozenset()  # members that have been booting for too long to count on
    scaling_blocker: Reason | None = None  # why it must neither grow nor shrink
    instance_types: Mapping[str, InstanceType] = field(default_factory=dict)  # the catalog's, of those that it names

    @property
    def ref(self) -> str:
        return f"NodeGroup/{self.name}"

    @cached_property
    def instances(self) -> dict[str, Instance]:
        """The instances that have a node, by the node's name."""
        return {each.node: each for each in self.provided.instances if each.node} if self.provided else {}

    @cached_property
    def staying(self) -> list[Node]:
        """The members that are not being deleted."""
        return [node for node in self.members if not self._is_being_deleted(node)]

    @cached_property
    def size(self) -> int:
        """The nodes that count toward the maximum size, upcoming ones included."""
        return max(len(self.staying) + len(self.upcoming), self.provided.target_size if self.provided else 0)

    @property
    def nodes_left(self) -> int | None:
        """How many more nodes the maximum size allows, or None if there is no maximum."""
        return None if self.spec.max_size is None else max(self.spec.max_size - self.size, 0)

    @property
    def resources_left(self) -> Mapping[str, int]:
        """What the provider's limits leave for further nodes, in scheduler units."""
        return self.provided.resources_left if self.provided else {}

    @property
    def options(self) -> ScalingOptions:
        return self.provided.options if self.provided else ScalingOptions()

    @property
    def offerings(self) -> tuple[Offering, ...]:
        """The offerings that a request for a node can choose among. Most groups give no choice."""
        return self.provided.offerings if self.provided else ()

    @cached_property
    def offerings_in_use(self) -> dict[Offering, list[Node]]:
        """The offerings that have members or upcoming nodes, with the members of each."""
        found: dict[Offering, list[Node]] = {each: [] for each in self.upcoming.values() if each}
        for node in self.members if self.offerings else ():
            # A node that has only just registered may not have its labels yet, but its instance knows its offering.
            instance = self.instances.get(node.name)
            for each in self._offerings_like(node) or ([instance.offering] if instance and instance.offering else []):
                found.setdefault(each, []).append(node)
        return found

    def _offerings_like(self, node: Node) -> list[Offering]:
        labels, by_type = node.metadata.labels, self._offerings_by_type
        of_type = by_type.get(labels[INSTANCE_TYPE], []) if INSTANCE_TYPE in labels else []
        return [each for each in (*of_type, *by_type.get(None, ())) if each.matches(labels)]

    @cached_property
    def _offerings_by_type(self) -> dict[str | None, list[Offering]]:
        found: dict[str | None, list[Offering]] = {}
        for each in self.offerings:
            found.setdefault(each.instance_type, []).append(each)
        return found

    @property
    def scales_itself(self) -> bool:
        """Whether its own autoscaler is known to grow it, even though it may have no maximum size."""
        return bool(self.provided and self.provided.scales_itself)

    @property
    def is_autoscaled(self) -> bool:
        return self.scales_itself or self.spec.max_size is not None

    @property
    def is_bounded(self) -> bool:
        """Whether a maximum size, or a NodePool's limits, say how far it can grow."""
        return self.spec.max_size is not None or (self.scales_itself and bool(self.resources_left))

    @property
    def shrink_blocker(self) -> str | None:
        """Why the provider might delete another node than the one that it is told to."""
        return self.provided.shrink_blocker if self.provided else None

    def price_of(self, node: Node) -> float | None:
        """The hourly price of a member: that of its offering, or else as `price_by_labels` gives it."""
        prices = (each.price_per_hour for each in self._offerings_like(node))
        return next((price for price in prices if price is not None), self.price_by_labels(node.metadata.labels))

    def price_by_labels(self, labels: Labels, spot_as_on_demand: bool = False) -> float | None:
        """The NodeGroup's hourly price, or else the catalog's for a node with these labels, which is not for spot."""
        found = self.instance_type(labels) if self.spec.price_per_hour is None else None
        return (
            found.price_per_hour if found and (spot_as_on_demand or not is_spot(labels)) else self.spec.price_per_hour
        )

    def instance_type(self, labels: Labels) -> InstanceType | None:
        return entry_for(self.instance_types, labels)

    @property
    def startup_taints(self) -> frozenset[Taint]:
        """The taints that the provider says that its nodes will lose, less any that they were seen to keep."""
        kept = self.remembered.taints if self.remembered else ()
        return self.provided.startup_taints.difference(kept) if self.provided else frozenset()

    def expected_node(self, offering: Offering | None = None) -> NodeDescription:
        """What a new node should have, for use while there is none to copy. What real nodes had wins."""
        said, remembered = self.provided.next_node if self.provided else NodeDescription(), self.remembered
        if offering:
            own = offering.node
            return NodeDescription(
                said.labels | own.labels | offering.labels,
                (*said.taints, *own.taints),
                said.allocatable | own.allocatable,
                said.limits if own.limits is None else own.limits,
            )
        if remembered is None or not (self.provided or self.spec.max_size is not None):
            return said  # a NodeGroup that only the autoscaler wrote may have outlived its pool
        labels, allocatable = said.labels | remembered.labels, said.allocatable | remembered.allocatable
        return NodeDescription(labels, remembered.taints, allocatable, said.limits)

    def blocked_by(self, reason: Reason | None) -> "Group":
        """A copy that is not scaled for this reason, unless it has a reason already."""
        return replace(self, scaling_blocker=reason) if reason and not self.scaling_blocker else self

    def without_overdue(self, instances: Collection[Instance], uncreated: int, booting: Iterable[str]) -> "Group":
        """A copy that no longer counts on these unregistered instances, requests with no instance, and members."""
        names = list(self.upcoming)[uncreated + sum(not each.failure for each in instances) :]
        awaited = (
            [each for each in self.provided.unregistered_instances if each not in instances] if self.provided else []
        )
        return replace(self, upcoming=_with_offerings(names, awaited), boot_timed_out=frozenset(booting))

    def _is_being_deleted(self, node: Node) -> bool:
        instance = self.instances.get(node.name)
        return bool(node.metadata.deletion_timestamp or (instance and instance.state is InstanceState.DELETING))


_Provided = dict[str, tuple[NodeGroupProvider, ProvidedGroup]]


def find_groups(cluster: Cluster, warnings: list[Reason] | None = None, now: datetime | None = None) -> list[Group]:
    """Every node group of the cluster, sorted by name."""
    return _groups(cluster, cluster.all(Node), [] if warnings is None else warnings, now)


def nodes_left_now(cluster: Cluster, now: datetime | None = None) -> dict[str, int]:
    """How many more nodes each autoscaled group may add, by its name. This reads every node again.

    Real nodes, upcoming nodes and those that a `NodeBuilder` has added each count once. A blocked group may add none.
    """
    real, simulated = {}, defaultdict(set)
    for name, node in cluster.all(Node).items():
        if group_name := node.metadata.annotations.get(SIMULATED_FOR):
            simulated[group_name].add(name)
        else:
            real[name] = node
    return {
        group.name: 0 if group.scaling_blocker else max(left - len(simulated[group.name] - group.upcoming.keys()), 0)
        for group in _groups(cluster, real, [], now)
        if group.is_autoscaled
        for left in [MAX_ADDED_NODES if group.nodes_left is None else group.nodes_left]
    }


def _groups(cluster: Cluster, nodes: Mapping[str, Node], warnings: list[Reason], now: datetime | None) -> list[Group]:
    provided = _ask_providers(cluster, now, warnings)
    groups = [
        _group(name, cluster.get(NodeGroup, name) or NodeGroup(), nodes, members, *provided.get(name, (None, None)))
        for name, members in sorted(_members(cluster, nodes, provided).items())
    ]
    return [replace(each, instance_types=types_named(cluster, _type_names(each), each.members)) for each in groups]


def _type_names(group: Group) -> set[str]:
    """The instance types of the group's nodes, and those that its definition names."""
    selector = group.spec.node_selector or LabelSelector()
    described = [group.expected_node().labels, group.spec.template.labels, selector.match_labels]
    described += [node.metadata.labels for node in group.members]
    selected = {name for each in selector.match_expressions if each.key == INSTANCE_TYPE for name in each.values}
    return selected | {labels[INSTANCE_TYPE] for labels in described if INSTANCE_TYPE in labels}


def _ask_providers(cluster: Cluster, now: datetime | None, warnings: list[Reason]) -> _Provided:
    provided: _Provided = {}
    for provider in PROVIDERS:
        for found in provider.find_groups(cluster, now, warnings):
            first_provider, first = provided.setdefault(found.name, (provider, found))
            if first is not found:
                provided[found.name] = (
                    first_provider,
                    replace(first, error=name_taken(found.name, first.ref, found.ref)),
                )
    errors = (found.error for _, found in provided.values() if found.error)
    warnings += [
        structs.replace(each, message=f"The node group is not scaled, because {each.message}.") for each in errors
    ]
    return provided


def _members(cluster: Cluster, nodes: Mapping[str, Node], provided: _Provided) -> dict[str, set[str]]:
    """A node that a NodeGroup selects leaves any group that only its labels name, but not a provider's group."""
    members: defaultdict[str, set[str]] = defaultdict(set)
    declared = cluster.all(NodeGroup)
    for name, node_group in declared.items():
        (rows,) = match_labels(cluster.nodes, compile_selector(node_group.spec.node_selector)).nonzero()
        members[name].update(info.name for info in cluster.nodes.each(rows))
    selected, claimed = set().union(*members.values()), set()
    for name, (_, found) in provided.items():
        own = {each.node for each in found.instances if each.node} | found.unlisted_nodes
        members[name] |= own
        claimed |= own
    for node in nodes.values():
        label = None if node.name in claimed else pool_of(node)
        if label in provided and provided[label][1].member_label:
            label = f"{label}-nodegroup"
        if label and not is_virtual(node) and (label in declared or label in provided or node.name not in selected):
            members[label].add(node.name)
    return members


def _group(
    name: str,
    declared: NodeGroup,
    nodes: Mapping[str, Node],
    member_names: set[str],
    provider: NodeGroupProvider | None,
    provided: ProvidedGroup | None,
) -> Group:
    members = [nodes[member] for member in sorted(member_names) if member in nodes and not is_virtual(nodes[member])]
    remembered, unclear = declared.status.remembered, not_understood(declared)
    if provided is None:
        return Group(name, declared.spec, members, remembered=remembered, scaling_blocker=unclear)
    if remembered and remembered.fingerprint != provided.next_node.fingerprint:
        remembered = None
    # Where the NodeGroup and the provider both give a bound, the tighter applies.
    most = min((n for n in (declared.spec.max_size, provided.options.max_size) if n is not None), default=None)
    least = max(declared.spec.min_size, provided.options.min_size or 0)
    spec = structs.replace(declared.spec, min_size=least if most is None else min(least, most), max_size=most)
    spec = structs.replace(spec, priority=spec.priority or provided.priority)
    group = Group(name, spec, members, provider, provided, remembered)
    blocker = unclear or _blocker(group, provided)
    return replace(group, upcoming=_upcoming(group, provided, nodes), scaling_blocker=blocker)


def _upcoming(group: Group, provided: ProvidedGroup, taken: Collection[str]) -> dict[str, Offering | None]:
    failed = sum(bool(each.failure) for each in provided.unregistered_instances)
    missing = min(max(provided.target_size - len(group.staying) - failed, 0), MAX_ADDED_NODES)
    names = (name for number in count(1) if (name := f"{group.name}{UPCOMING_INFIX}{number}") not in taken)
    return _with_offerings(islice(names, missing), provided.unregistered_instances)


def _with_offerings(names: Iterable[str], instances: list[Instance]) -> dict[str, Offering | None]:
    offerings = (each.offering for each in instances if not each.failure)
    return dict(zip(names, chain(offerings, repeat(None)), strict=False))


def _blocker(group: Group, provided: ProvidedGroup) -> Reason | None:
    if provided.error:
        return provided.error
    if provided.paused:
        return Reason("group-paused", f"group {group.name} is paused or being deleted", provided.ref)
    if provided.growth_blocker:
        return provided.growth_blocker
    if not group.is_autoscaled:
        message = f"group {group.name} has no maximum size, so it is not scaled"
        fix = f"Give it the min-size and max-size annotations, or a NodeGroup named {group.name} with spec.maxSize."
        return Reason("group-not-autoscaled", message, provided.ref, fix)
    return None


def overlap_warnings(groups: list[Group]) -> list[Reason]:
    first_group: dict[str, Group] = {}
    shared: defaultdict[tuple[Group, Group], list[str]] = defaultdict(list)
    for group in groups:
        for node in group.members:
            if (first := first_group.setdefault(node.name, group)) is not group:
                shared[first, group].append(node.name)
    fix = "Narrow their nodeSelectors. Each group's maxSize counts only the new nodes that are added to it."
    return [
        Reason(
            "groups-overlap",
            f"Groups {first.name} and {other.name} share {some_of(names)}.",
            other.ref,
            fix,
            names=tuple(names),
        )
        for (first, other), names in shared.items()
    ]
