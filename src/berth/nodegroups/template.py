"""What a group's next node will look like."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from operator import eq

from msgspec import structs

from berth.cluster.image_support import USUAL
from berth.cluster.index.node_match import barring_taint
from berth.cluster.state import Cluster
from berth.kube.objects.meta import Labels
from berth.kube.objects.node import HOSTNAME, INSTANCE_TYPE, ZONE, Node, Taint
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape
from berth.kube.quantity import ResourceList, parse_quantity, scheduler_units
from berth.kube.selectors import LabelSelector, matches
from berth.kube.well_known import is_leaving
from berth.nodegroups.attach_limits import GroupDrivers, group_drivers
from berth.nodegroups.devices import GroupDevices, group_devices
from berth.nodegroups.from_catalog import with_catalog
from berth.nodegroups.group import Group, overlap_warnings
from berth.nodegroups.node_labels import LabelHints, variant_of
from berth.nodegroups.offering import NodeDescription, Offering
from berth.nodegroups.open_labels import label_choices
from berth.nodegroups.pool_drivers import PoolDrivers
from berth.nodegroups.pool_labels import POOL_LABELS
from berth.nodegroups.provider import NODES
from berth.nodegroups.reported import smallest_allocatable
from berth.nodegroups.shortlist import Demand, shortlist
from berth.nodegroups.taints import has_startup_taint, is_lasting_taint, is_startup_taint
from berth.reason import Reason

_DEFAULT_ALLOCATABLE: ResourceList = {"pods": parse_quantity(110)}


@dataclass(eq=False)
class Template:
    """The node that a group would add for one offering.

    A provider's group has one for each offering that it lists, or one in all if it lists none. Any other group has one
    for each zone, instance type and capacity type among its nodes.
    """

    group: Group
    drivers: GroupDrivers
    members: list[Node]
    models: list[Node]  # the members that are copied: those that have finished booting, if any have
    offering: Offering | None = None  # if the provider lists it
    models_have_booted: bool = False
    labels: Labels = field(default_factory=dict)
    name_labels: set[str] = field(default_factory=set)  # keys that identify a node; a new one has its name there
    taints: tuple[Taint, ...] = ()
    allocatable: ResourceList = field(default_factory=dict)
    devices: GroupDevices = field(default_factory=GroupDevices)
    only_by_dra: frozenset[str] = frozenset()  # extended resources that its instance type is not known to have

    @property
    def price_per_hour(self) -> float | None:
        """The offering's price, or else the NodeGroup's, or else the catalog's."""
        own = self.offering.price_per_hour if self.offering else None
        return self.group.price_by_labels(self.labels) if own is None else own

    @property
    def price_for_choosing(self) -> float | None:
        """The price, or for an unknown spot price the on-demand one."""
        own = self.offering.price_for_choosing if self.offering else None
        return self.group.price_by_labels(self.labels, spot_as_on_demand=True) if own is None else own

    @property
    def is_available(self) -> bool:
        return self.offering is None or self.offering.is_available

    @property
    def capacity(self) -> ResourceList:
        """Empty if it is not known to differ from allocatable."""
        return self.offering.capacity if self.offering else {}

    @cached_property
    def offered(self) -> ResourceList:
        """Its allocatable resources, and the extended resources that DRA serves there."""
        return {name: parse_quantity(count) for name, count in self.devices.served.items()} | self.allocatable

    @cached_property
    def counted_by_limits(self) -> dict[str, int]:
        """What one node counts toward each of its group's limits, in scheduler units."""
        return scheduler_units(self.allocatable | self.capacity) | {NODES: 1}

    @cached_property
    def declared_features(self) -> tuple[str, ...] | None:
        """The NodeGroup's, or else those that all the nodes to copy declare. None if no node has shown them."""
        if (declared := self.group.spec.template.declared_features) is not None:
            return declared
        models = self.models or (self.group.members if self.offering else [])
        each = [set(node.status.declared_features) for node in models]
        if each:
            return tuple(sorted(set.intersection(*each)))
        return (self.group.remembered.declared_features or None) if self.group.remembered else None

    def labels_for(self, name: str) -> Labels:
        return self.labels | dict.fromkeys(sorted(self.name_labels), name)

    def suits(self, shape: Shape) -> bool:
        """Whether the node meets the pod's requests, node selector, node affinity and tolerations.

        Whether it has enough DRA devices is left to the engine.
        """
        (allocatable, labels), served = self._for_matching, self.devices.served
        return (
            all(amount <= allocatable.get(name, 0) or name in served for name, amount in shape.requests.items())
            and not self.skips(shape)
            and selects(shape, labels)
            and not barring_taint(self.taints, shape.spec.tolerations)
        )

    def skips(self, shape: Shape) -> bool:
        """Whether Karpenter would not launch it for the pod, though it may fit: by default Karpenter ignores DRA."""
        needs_dra = shape.spec.resource_claims or not self.only_by_dra.isdisjoint(shape.extended_resources)
        return bool(needs_dra) and self.group.scales_itself

    @cached_property
    def _for_matching(self) -> tuple[dict[str, int], Labels]:
        return scheduler_units(self.allocatable), self.labels_for("probe node")  # no real node's name has a space

    def lacks_drivers(self, cluster: Cluster, node: Node) -> bool:
        working = cluster.nodes.infos[node.name].working_drivers
        return not working >= self.drivers.limits.keys() | self.drivers.without_limit

    def is_booting(self, cluster: Cluster, node: Node, now: datetime) -> bool:
        """Whether a member is still starting: at any age if it lacks drivers, and otherwise only while young."""
        awaits_devices = any("/" in name and not node.allocatable.get(name) for name in self.allocatable)
        if self.group.provided and self.group.scales_itself:  # a type may have devices that no plugin publishes
            awaits_devices = node.name in self.group.provided.starting_nodes
        starting = node.is_young(now) and (awaits_devices or self.has_startup_taint(cluster, node))
        return starting or self.lacks_drivers(cluster, node) or self.devices.are_awaited(cluster, node, now)

    def has_startup_taint(self, cluster: Cluster, node: Node) -> bool:
        return has_startup_taint(cluster, node) or not self.group.startup_taints.isdisjoint(node.spec.taints)


@dataclass
class Wanted:
    """Narrows a NodePool's offerings to those in use, and those that a cheapest plan for these pods may need."""

    cluster: Cluster
    pods: Collection[Pod] = ()
    capped: Collection[str] = ()  # the resources of which the whole cluster may have only so much
    can_add: Callable[[Template], bool] | None = None
    few: bool = False  # a few good offerings will do
    is_exact: bool = True  # set to False once offerings that a cheapest plan might need have been left out

    @classmethod
    def by_all_pods(cls, cluster: Cluster) -> "Wanted":
        return cls(cluster, [pod for pod in cluster.all(Pod).values() if not (pod.is_daemon or pod.finished)])

    @cached_property
    def demand(self) -> Demand:
        return Demand(self.cluster, self.pods, self.capped)

    def allows(self, group: Group, offering: Offering) -> bool:
        if self.can_add is None:
            return True
        expected = group.expected_node(offering)
        labels, allocatable = expected.labels, expected.allocatable
        return self.can_add(Template(group, GroupDrivers(), [], [], offering, labels=labels, allocatable=allocatable))


def usable_templates(
    cluster: Cluster, groups: list[Group], now: datetime, warnings: list[Reason], wanted: Wanted | None = None
) -> list[Template]:
    """The templates of all the groups, less those that have no resources to give.

    A NodePool may have thousands of offerings, so it gets templates only for those `wanted`: by default, for all pods.
    """
    if wanted is None and any(group.scales_itself for group in groups):
        wanted = Wanted.by_all_pods(cluster)
    templates, hints = [], LabelHints(cluster)
    warnings += overlap_warnings(groups)
    for group in groups:
        drivers = group_drivers(cluster, group, now)
        warnings += drivers.warnings
        made = group_templates(cluster, group, drivers, hints, now, wanted)
        if usable := [template for template in made if template.allocatable.keys() > {"pods"}]:
            templates += usable
        elif not group.scaling_blocker:
            message = f"Group {group.name} has no node to copy and declares no resources, so it cannot grow."
            warnings.append(Reason("group-without-template", message, group.ref, "Set spec.template.allocatable."))
        elif group.scales_itself and wanted and wanted.pods:  # it has no template from which a pod could be told
            warnings.append(structs.replace(group.scaling_blocker, message=f"{group.scaling_blocker.message}."))
    return templates


def group_templates(
    cluster: Cluster,
    group: Group,
    drivers: GroupDrivers,
    hints: LabelHints,
    now: datetime | None = None,
    wanted: Wanted | None = None,
) -> list[Template]:
    if group.offerings:
        return _of_offerings(cluster, group, hints, now, wanted)
    declared = group.spec.template.labels
    variants: defaultdict[tuple[str, ...], list[Node]] = defaultdict(list)
    for node in group.members:
        variants[variant_of(node.metadata.labels | declared)].append(node)
    # A node that has only just registered may not have these labels yet.
    fullest = max((sum(map(bool, key)) for key in variants), default=0)
    early = {key: variants.pop(key) for key in list(variants) if sum(map(bool, key)) < fullest}
    if group.provided:
        return [_like_newest(cluster, Template(group, drivers, group.members, []), list(variants.values()), hints, now)]
    by_key = {key: Template(group, drivers, members, []) for key, members in sorted(variants.items())}
    templates = list(by_key.values()) or [Template(group, drivers, [], [])]
    for template in templates:
        _fill(cluster, template, hints, now)
    for incomplete, members in early.items():
        nearest = by_key[max(by_key, key=lambda key: tuple(map(eq, key, incomplete)))]
        nearest.members = nearest.members + members
    return templates


def _of_offerings(
    cluster: Cluster, group: Group, hints: LabelHints, now: datetime | None, wanted: Wanted | None
) -> list[Template]:
    """Templates for the offerings that are in use or wanted, and for the first, from which upcoming nodes default."""
    in_use, offerings = group.offerings_in_use, group.offerings
    demand = wanted.demand if wanted and wanted.pods and not group.scaling_blocker else None
    if wanted and group.scales_itself:
        kept = {offerings[0], *in_use}
        if demand:
            found = shortlist(group, demand, partial(wanted.allows, group), wanted.few)
            kept |= found.offerings
            wanted.is_exact &= found.is_exact
        offerings = tuple(each for each in offerings if each in kept)
    first, *others = label_choices(group.provided.open_labels if group.provided else (), demand)
    templates, variants = [], []
    of_pool = PoolDrivers(cluster, group, now) if group.scales_itself else None
    for offering in offerings:
        drivers = of_pool.of(offering) if of_pool else group_drivers(cluster, group, now, offering)
        template = Template(group, drivers, in_use.get(offering, []), [], offering)
        _fill(cluster, template, hints, now)
        templates.append(template)
        if offering.is_available:
            variants += [replace(template, members=[], labels=template.labels | labels) for labels in others]
            template.labels |= first
    return templates + variants


def _like_newest(
    cluster: Cluster, template: Template, variants: list[list[Node]], hints: LabelHints, now: datetime | None
) -> Template:
    """The template of a group whose provider chooses the node: like the newest, unless the type has been changed."""
    offered = template.group.provided.next_node.labels if template.group.provided else {}
    named = [key for key in (INSTANCE_TYPE, ZONE) if key in offered]

    def is_current(nodes: list[Node]) -> bool:
        # A failure domain need not be a zone, so it says nothing against a node unless a type is named too.
        labels = nodes[0].metadata.labels
        return INSTANCE_TYPE not in named or all(labels.get(key, offered[key]) == offered[key] for key in named)

    members = template.members
    template.members = max(
        filter(is_current, variants), key=lambda nodes: max(node.created for node in nodes), default=[]
    )
    _fill(cluster, template, hints, now)
    template.members = members
    return template


def _fill(cluster: Cluster, template: Template, hints: LabelHints, now: datetime | None) -> None:
    """Sets the template's labels, taints, resources and devices. A label is copied only if all the models have it."""
    template.devices = group_devices(cluster, template.group, template.members, now)
    booted = [
        node
        for node in template.members
        if not (template.lacks_drivers(cluster, node) or template.has_startup_taint(cluster, node))
        and not template.devices.are_awaited(cluster, node, now)
    ]
    models = template.models = booted or template.members
    template.models_have_booted = bool(booted)
    is_declared = template.group.scales_itself
    expected = NodeDescription() if booted and not is_declared else template.group.expected_node(template.offering)
    spec, shared = template.group.spec, hints.shared(template.group, models)
    selected = _labels_implied(spec.node_selector) if spec.node_selector else {}
    if not (models or template.offering):
        expected = with_catalog(cluster, template.group, expected, selected | spec.template.labels)
    if ZONE in shared:  # drivers repeat the zone under keys of their own, and those follow a declared zone
        declared_zone = (shared | selected | spec.template.labels)[ZONE]
        shared |= {key: declared_zone for key, value in shared.items() if value == shared[ZONE] and "zone" in key}
    if is_declared and template.group.provided:  # the pool may have changed since the models were made
        shared |= template.group.provided.next_node.labels
    template.labels = ({} if models else USUAL) | expected.labels | shared | selected | spec.template.labels
    template.name_labels = hints.identifying(models, expected.labels)
    template.name_labels -= {ZONE, *POOL_LABELS, *selected, *spec.template.labels} - {HOSTNAME}
    if zone := template.labels.get(ZONE):
        for driver, keys in hints.zone_keys.items():
            if driver in template.drivers.limits or template.drivers.is_unknown(driver):
                template.labels = dict.fromkeys(sorted(keys), zone) | template.labels
    passing = template.group.startup_taints
    template.taints = tuple(each for each in _lasting_taints(cluster, template, expected) if each not in passing)
    # A catalog lists GPUs as a device plugin would. Where DRA serves them, that would count each twice.
    listed = {name: amount for name, amount in expected.allocatable.items() if not template.devices.served.get(name)}
    copied = listed | smallest_allocatable(models)
    template.allocatable = _DEFAULT_ALLOCATABLE | copied | spec.template.allocatable
    template.only_by_dra = frozenset(template.devices.served).difference(expected.allocatable, template.allocatable)


def _labels_implied(selector: LabelSelector) -> Labels:
    pinned = (each for each in selector.match_expressions if each.operator == "In" and len(each.values) == 1)
    return {each.key: each.values[0] for each in pinned} | selector.match_labels


def _lasting_taints(cluster: Cluster, template: Template, expected: NodeDescription) -> tuple[Taint, ...]:
    if (declared := template.group.spec.template.taints) is not None:
        taints = (Taint(taint.key, taint.effect, taint.value) for taint in declared)
        return tuple(taint for taint in taints if not is_startup_taint(cluster, taint))
    if template.group.scales_itself:
        return tuple(dict.fromkeys(expected.taints))
    # Whatever cordons a node often taints it too, with a key of its own.
    serving = [node for node in template.models if not (node.spec.unschedulable or is_leaving(node))]
    models = serving or template.models
    # Unlike a label, a taint is unsafe to leave out, so one node that lacks it does not remove it.
    counts = Counter(taint for node in models for taint in node.spec.taints)
    usual = (taint for taint, count in counts.items() if count * 2 > len(models))
    return tuple(taint for taint in dict.fromkeys((*usual, *expected.taints)) if is_lasting_taint(cluster, taint))


def selects(shape: Shape, labels: Labels) -> bool:
    """Whether the pod's selector and required affinity accept the labels. `matchFields` is left to the engine."""
    required = shape.node_affinity.required
    return matches(shape.node_selector, labels) and (
        required is None or any(matches(term.match_expressions, labels) for term in required.node_selector_terms)
    )
