"""Node groups: declared by NodeGroup objects, or discovered from machine APIs and the marks on nodes."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import count, islice

from msgspec.structs import replace

from berth.cluster.index.node_match import match_labels
from berth.cluster.state import Cluster
from berth.kube.objects.machine_api import BaseMachine
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroup, NodeGroupSpec, Remembered
from berth.kube.read.input_limits import MAX_ADDED_NODES
from berth.kube.selectors import compile_selector
from berth.nodegroups.providers.discovery import NodeFinder, find_pools
from berth.nodegroups.providers.pool import MachinePool, Offer, Options
from berth.reason import Reason, some_of

POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "hypershift.openshift.io/nodePool",
    "cluster.x-k8s.io/deployment-name",
    "cluster.x-k8s.io/pool-name",
    "cluster.x-k8s.io/set-name",
    "machine.openshift.io/cluster-api-machineset",
)


@dataclass(eq=False)
class Group:
    name: str
    spec: NodeGroupSpec
    members: list[Node]  # by name
    pool: MachinePool | None = None
    machines: dict[str, BaseMachine] = field(default_factory=dict)  # by the name of their node
    remembered: Remembered | None = None
    coming: list[str] = field(default_factory=list)  # names for nodes that are requested and have not registered
    given_up: set[str] = field(default_factory=set)  # members that have been booting for too long to count on
    hold: Reason | None = None  # why it must neither grow nor shrink

    @property
    def ref(self) -> str:
        return f"NodeGroup/{self.name}"

    @cached_property
    def staying(self) -> list[Node]:
        return [node for node in self.members if not self._is_being_deleted(node)]

    @property
    def options(self) -> Options:
        return self.pool.options if self.pool else Options()

    @property
    def foreseen(self) -> Offer:
        """What is expected of a node while the group has no settled one to copy. What real nodes were like wins."""
        offer, remembered = self.pool.offer if self.pool else Offer(), self.remembered
        if remembered is None or not (self.pool or self.spec.max_size is not None):
            return offer  # a NodeGroup that only the autoscaler wrote may have outlived its pool
        return Offer(offer.labels | remembered.labels, remembered.taints, offer.allocatable | remembered.allocatable)

    @property
    def size(self) -> int:
        return max(len(self.staying) + len(self.coming), self.pool.replicas if self.pool else 0)

    def _is_being_deleted(self, node: Node) -> bool:
        machine = self.machines.get(node.name)
        return bool(node.metadata.deletion_timestamp or (machine and machine.metadata.deletion_timestamp))


def pool_of(node: Node) -> str | None:
    labels, annotations = node.metadata.labels, node.metadata.annotations
    if pool := next((labels[key] for key in POOL_LABELS if labels.get(key)), None):
        return pool
    if node.is_control_plane:
        return None
    # Cluster API and OpenShift usually mark a node only by annotation.
    if annotations.get("cluster.x-k8s.io/owner-kind") in ("MachineSet", "MachinePool"):
        return annotations.get("cluster.x-k8s.io/owner-name")
    machine = annotations.get("machine.openshift.io/machine", "").rpartition("/")[2]
    return machine.rpartition("-")[0] or None  # a machine's name is its MachineSet's and a suffix


def find_groups(cluster: Cluster, warnings: list[Reason] | None = None, now: datetime | None = None) -> list[Group]:
    """A node that a NodeGroup selects leaves any discovered group of another name, unless a machine pool made it."""
    nodes, (pools, doubts) = cluster.nodes, find_pools(cluster)
    members: defaultdict[str, set[str]] = defaultdict(set)
    declared = cluster.all(NodeGroup)
    for name, found in declared.items():
        (rows,) = match_labels(nodes, compile_selector(found.spec.node_selector)).nonzero()
        members[name].update(info.name for info in nodes.each(rows))
    selected, machines = set().union(*members.values()), _machines_by_node(cluster, pools)
    for name in pools:
        members[name].update(machines[name])
    made = {node for by_node in machines.values() for node in by_node}
    aliases = {alias: name for name, pool in pools.items() for alias in pool.aliases}
    for node in cluster.all(Node).values():
        if node.name not in made and (marked := pool_of(node)):
            name = _pool_called(marked, node, pools, aliases)
            if name in declared or name in pools or node.name not in selected:
                members[name].add(node.name)
    groups = [
        _group(cluster, name, sorted(names), pools.get(name), machines.get(name, {}), now)
        for name, names in sorted(members.items())
    ]
    if warnings is not None:
        broken = (pool.hold for pool in pools.values() if pool.hold)
        warnings += doubts + [replace(each, message=f"Left as it is, since {each.message}.") for each in broken]
    return groups


def _machines_by_node(cluster: Cluster, pools: dict[str, MachinePool]) -> dict[str, dict[str, BaseMachine]]:
    finder = NodeFinder(cluster)
    return {
        name: {node.name: machine for machine in pool.machines if (node := finder.node_of(machine))}
        for name, pool in pools.items()
    }


def _pool_called(marked: str, node: Node, pools: dict[str, MachinePool], aliases: dict[str, str]) -> str:
    """A node names its MachineSet, which is a MachineDeployment's name and a suffix."""
    stem = marked.rpartition("-")[0]
    if marked in pools or node.metadata.annotations.get("cluster.x-k8s.io/owner-name") != marked:
        return marked
    return aliases.get(marked, stem if stem in pools and not pools[stem].machines else marked)


def _group(
    cluster: Cluster,
    name: str,
    members: list[str],
    pool: MachinePool | None,
    machines: dict[str, BaseMachine],
    now: datetime | None,
) -> Group:
    declared = cluster.get(NodeGroup, name) or NodeGroup()
    group = Group(name, declared.spec, [cluster.all(Node)[member] for member in members], pool, machines)
    remembered = declared.status.remembered
    if remembered and (pool is None or remembered.fingerprint == pool.offer.fingerprint):
        group.remembered = remembered
    if pool:
        # Where the NodeGroup and the pool both give a bound, the tighter holds.
        most = min((n for n in (declared.spec.max_size, pool.options.max_size) if n is not None), default=None)
        least = max(declared.spec.min_size, pool.options.min_size or 0)
        group.spec = replace(declared.spec, min_size=least if most is None else min(least, most), max_size=most)
        group.coming, group.hold = _coming(cluster, group, pool), _hold(group, pool, now)
    return group


def _coming(cluster: Cluster, group: Group, pool: MachinePool) -> list[str]:
    registered = {machine.key for machine in group.machines.values()}
    failed = sum(bool(machine.failure) and machine.key not in registered for machine in pool.standing)
    names = (name for number in count(1) if (name := f"{group.name}-coming-{number}") not in cluster.all(Node))
    return list(islice(names, min(max(pool.replicas - len(group.staying) - failed, 0), MAX_ADDED_NODES)))


def _hold(group: Group, pool: MachinePool, now: datetime | None) -> Reason | None:
    ref = pool.target.ref
    if pool.hold:
        return pool.hold
    if pool.target.metadata.deletion_timestamp or (pool.paused_until and (now is None or now < pool.paused_until)):
        return Reason("group-paused", f"group {group.name} is paused or being deleted", ref)
    if group.spec.max_size is None:
        fix = f"Give it the min-size and max-size annotations, or a NodeGroup named {group.name} with spec.maxSize."
        return Reason("group-not-autoscaled", f"group {group.name} has no maximum size, so it is not scaled", ref, fix)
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
        Reason("groups-overlap", f"Groups {first.name} and {other.name} share {some_of(names)}.", other.ref, fix)
        for (first, other), names in shared.items()
    ]
