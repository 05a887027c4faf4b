"""Node groups: declared by NodeGroup objects, or discovered from the marks that platforms put on nodes."""

from collections import defaultdict
from dataclasses import dataclass, field

from berth.cluster.state import Cluster
from berth.fit.node_match import match_labels
from berth.kube.node import Node
from berth.kube.node_group import NodeGroup, NodeGroupSpec
from berth.kube.selectors import compile_selector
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
CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


@dataclass(eq=False)
class Group:
    name: str
    spec: NodeGroupSpec
    members: list[Node]  # by name
    coming: list[str] = field(default_factory=list)  # names for nodes that are requested and have not registered
    hold: Reason | None = None  # why it must neither grow nor shrink

    @property
    def size(self) -> int:
        return len(self.members) + len(self.coming)

    @property
    def ref(self) -> str:
        return f"NodeGroup/{self.name}"


def pool_of(node: Node) -> str | None:
    labels, annotations = node.metadata.labels, node.metadata.annotations
    if pool := next((labels[key] for key in POOL_LABELS if labels.get(key)), None):
        return pool
    if any(key in labels for key in CONTROL_PLANE_LABELS):
        return None
    # Cluster API and OpenShift usually mark a node only by annotation.
    if annotations.get("cluster.x-k8s.io/owner-kind") in ("MachineSet", "MachinePool"):
        return annotations.get("cluster.x-k8s.io/owner-name")
    machine = annotations.get("machine.openshift.io/machine", "").rpartition("/")[2]
    return machine.rpartition("-")[0] or None  # a machine's name is its MachineSet's and a suffix


def find_groups(cluster: Cluster) -> list[Group]:
    """A node that a NodeGroup selects leaves any discovered group of another name."""
    nodes = cluster.nodes
    members: defaultdict[str, set[str]] = defaultdict(set)
    specs = {declared.name: declared.spec for declared in cluster.in_order(NodeGroup)}
    for name, spec in specs.items():
        (rows,) = match_labels(nodes, compile_selector(spec.node_selector)).nonzero()
        members[name].update(info.name for info in nodes.each(rows))
    selected = set().union(*members.values())
    for node in cluster.all(Node).values():
        if (pool := pool_of(node)) and (pool in specs or node.name not in selected):
            members[pool].add(node.name)
    return [
        Group(name, specs.get(name, NodeGroupSpec()), [cluster.all(Node)[member] for member in sorted(names)])
        for name, names in sorted(members.items())
    ]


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
