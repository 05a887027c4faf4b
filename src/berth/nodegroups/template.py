"""What a group's next node will look like."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from operator import eq

from berth.cluster.index.node_match import match_labels
from berth.cluster.state import Cluster
from berth.kube.objects.meta import Labels
from berth.kube.objects.node import HOSTNAME, INSTANCE_TYPE, NOT_READY_TAINT, ZONE, Node, Taint
from berth.kube.objects.storage import CSIStorageCapacity
from berth.kube.quantity import ResourceList, parse_quantity
from berth.kube.selectors import LabelSelector, compile_selector
from berth.kube.well_known import BARRED
from berth.nodegroups.attach_limits import GroupDrivers, group_drivers, zone_keys
from berth.nodegroups.group import POOL_LABELS, Group, overlap_warnings
from berth.nodegroups.providers.pool import Offer
from berth.reason import Reason

_DEFAULT_LABELS = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_DEFAULT_ALLOCATABLE: ResourceList = {"pods": parse_quantity(110)}
_CAPACITY_TYPE = "karpenter.sh/capacity-type"
_STARTUP_TAINTS = (
    NOT_READY_TAINT,
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    BARRED,  # the guard lifts it once the driver is there
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/outdated-revision",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "UpdateInProgress",
    "karpenter.sh/disrupt",
    "berth.dev/",
)


def is_startup_taint(taint: Taint) -> bool:
    return taint.key.startswith(_STARTUP_TAINTS) or taint.key.endswith("/agent-not-ready")


@dataclass(eq=False)
class Template:
    """A machine pool has one. Any other group has one for each zone, type and capacity type among its nodes."""

    group: Group
    drivers: GroupDrivers
    members: list[Node]
    models: list[Node]  # the members that are copied: those that have finished booting, if any have
    settled: bool = False  # whether its models have finished booting
    labels: Labels = field(default_factory=dict)
    name_labels: set[str] = field(default_factory=set)  # keys whose value is the node's own name
    taints: tuple[Taint, ...] = ()
    allocatable: ResourceList = field(default_factory=dict)

    def labels_for(self, name: str) -> Labels:
        return self.labels | dict.fromkeys(sorted(self.name_labels), name)

    def lacks_drivers(self, cluster: Cluster, node: Node) -> bool:
        reported = cluster.nodes.infos[node.name].attach_limits or {}
        return not reported.keys() >= self.drivers.limits.keys() | self.drivers.without_limit

    def is_booting(self, cluster: Cluster, node: Node, now: datetime) -> bool:
        """A node that lacks drivers is booting at any age. One that is merely not ready must be young."""
        awaits_devices = any("/" in name and not node.allocatable.get(name) for name in self.allocatable)
        starting = node.is_young(now) and (awaits_devices or any(map(is_startup_taint, node.spec.taints)))
        return starting or self.lacks_drivers(cluster, node)

    def local_storage(self, cluster: Cluster) -> ResourceList:
        """Capacity that is published per node, by class. The emptiest node is the nearest to a new one."""
        nodes = cluster.nodes
        largest = dict(self.group.remembered.storage_capacity if self.group.remembered else {})
        models = nodes.named(*(node.name for node in self.models))
        for capacity in cluster.in_order(CSIStorageCapacity) if self.models else ():
            selector, size = compile_selector(capacity.node_topology), capacity.largest_volume
            per_node = any(requirement.key in self.name_labels for requirement in selector)
            if per_node and size is not None and (match_labels(nodes, selector) & models).any():
                largest[capacity.storage_class_name] = max(size, largest.get(capacity.storage_class_name, size))
        return largest


def usable_templates(cluster: Cluster, groups: list[Group], now: datetime, warnings: list[Reason]) -> list[Template]:
    templates, keys = [], zone_keys(cluster)
    warnings += overlap_warnings(groups)
    for group in groups:
        drivers = group_drivers(cluster, group, now)
        warnings += drivers.warnings
        made = group_templates(cluster, group, drivers, keys)
        if usable := [template for template in made if template.allocatable.keys() > {"pods"}]:
            templates += usable
        elif not group.hold:
            message = f"Group {group.name} has no node to copy and declares no resources, so it cannot grow."
            warnings.append(Reason("group-without-template", message, group.ref, "Set spec.template.allocatable."))
    return templates


def group_templates(
    cluster: Cluster, group: Group, drivers: GroupDrivers, zone_keys: dict[str, set[str]]
) -> list[Template]:
    declared = group.spec.template.labels
    variants: defaultdict[tuple[str, ...], list[Node]] = defaultdict(list)
    for node in group.members:
        labels = node.metadata.labels | declared
        variants[labels.get(ZONE, ""), labels.get(INSTANCE_TYPE, ""), labels.get(_CAPACITY_TYPE, "")].append(node)
    # A node that has only just registered may not have these labels yet.
    fullest = max((sum(map(bool, key)) for key in variants), default=0)
    early = {key: variants.pop(key) for key in list(variants) if sum(map(bool, key)) < fullest}
    if group.pool:
        return [_next_of_pool(cluster, Template(group, drivers, group.members, []), list(variants.values()), zone_keys)]
    by_key = {key: Template(group, drivers, members, []) for key, members in sorted(variants.items())}
    templates = list(by_key.values()) or [Template(group, drivers, [], [])]
    for template in templates:
        _fill(cluster, template, zone_keys)
    for partial, members in early.items():
        nearest = by_key[max(by_key, key=lambda key: tuple(map(eq, key, partial)))]
        nearest.members = nearest.members + members
    return templates


def _next_of_pool(
    cluster: Cluster, template: Template, variants: list[list[Node]], zone_keys: dict[str, set[str]]
) -> Template:
    """Replicas cannot ask for a zone or a type. So the next node is like the newest, unless the pool has changed."""
    offered = template.group.pool.offer.labels if template.group.pool else {}
    named = [key for key in (INSTANCE_TYPE, ZONE) if key in offered]

    def is_current(nodes: list[Node]) -> bool:
        # A failure domain need not be a zone, so it says nothing against a node unless a type is named too.
        labels = nodes[0].metadata.labels
        return INSTANCE_TYPE not in named or all(labels.get(key, offered[key]) == offered[key] for key in named)

    members = template.members
    template.members = max(
        filter(is_current, variants), key=lambda nodes: max(node.created for node in nodes), default=[]
    )
    _fill(cluster, template, zone_keys)
    template.members = members
    return template


def _fill(cluster: Cluster, template: Template, zone_keys: dict[str, set[str]]) -> None:
    """Copies only what all the models agree on, so that one node's hand-made label promises nothing."""
    settled = [
        node
        for node in template.members
        if not (template.lacks_drivers(cluster, node) or any(map(is_startup_taint, node.spec.taints)))
    ]
    models = template.models = settled or template.members
    template.settled = bool(settled)
    foreseen = Offer() if settled else template.group.foreseen
    spec, first = template.group.spec, models[0] if models else Node()
    shared = {
        key: value
        for key, value in first.metadata.labels.items()
        if all(node.metadata.labels.get(key) == value for node in models)
    }
    selected = _labels_implied(spec.node_selector) if spec.node_selector else {}
    if ZONE in shared:  # drivers repeat the zone under keys of their own, and those follow a declared zone
        declared_zone = (shared | selected | spec.template.labels)[ZONE]
        shared |= {key: declared_zone for key, value in shared.items() if value == shared[ZONE] and "zone" in key}
    template.labels = ({} if models else _DEFAULT_LABELS) | foreseen.labels | shared | selected | spec.template.labels
    own_names = (first.name, first.metadata.labels.get(HOSTNAME))
    template.name_labels = {HOSTNAME} | {key for key, value in first.metadata.labels.items() if value in own_names}
    template.name_labels -= {ZONE, *POOL_LABELS, *selected, *spec.template.labels} - {HOSTNAME}
    if zone := template.labels.get(ZONE):
        for driver in zone_keys:
            if driver in template.drivers.limits or template.drivers.is_unknown(driver):
                template.labels = dict.fromkeys(sorted(zone_keys[driver]), zone) | template.labels
    template.taints = _lasting_taints(template, foreseen)
    copied = foreseen.allocatable | _smallest_allocatable(models)
    template.allocatable = _DEFAULT_ALLOCATABLE | copied | spec.template.allocatable


def _labels_implied(selector: LabelSelector) -> Labels:
    pinned = (each for each in selector.match_expressions if each.operator == "In" and len(each.values) == 1)
    return {each.key: each.values[0] for each in pinned} | selector.match_labels


def _lasting_taints(template: Template, foreseen: Offer) -> tuple[Taint, ...]:
    declared, models = template.group.spec.template.taints, template.models
    if declared is not None:
        return tuple(Taint(taint.key, taint.effect, taint.value) for taint in declared if not is_startup_taint(taint))
    # Unlike a label, a taint is unsafe to leave out, so one node that lacks it does not remove it.
    counts = Counter(taint for node in models for taint in node.spec.taints)
    usual = (taint for taint, count in counts.items() if count * 2 > len(models))
    return tuple(
        taint
        for taint in dict.fromkeys((*usual, *foreseen.taints))
        if not (is_startup_taint(taint) or taint.key.startswith(_PASSING_TAINTS))
    )


def _smallest_allocatable(nodes: list[Node]) -> ResourceList:
    """Zero is left out: it is how a node looks before its device plugin has reported."""
    smallest: ResourceList = {}
    for node in nodes:
        smallest |= {
            name: min(amount, smallest.get(name, amount)) for name, amount in node.allocatable.items() if amount
        }
    return smallest
