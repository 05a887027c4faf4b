"""The labels and annotations in which platforms name a node's pool."""

from berth.kube.objects.node import Node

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


def pool_of(node: Node) -> str | None:
    """The name of the node's pool, by its labels and annotations alone."""
    labels, annotations = node.metadata.labels, node.metadata.annotations
    if pool := next((labels[key] for key in POOL_LABELS if labels.get(key)), None):
        return pool
    if node.is_control_plane:
        return None
    # Cluster API and OpenShift usually name it only in an annotation.
    if annotations.get("cluster.x-k8s.io/owner-kind") in ("MachineSet", "MachinePool"):
        return annotations.get("cluster.x-k8s.io/owner-name")
    machine = annotations.get("machine.openshift.io/machine", "").rpartition("/")[2]
    return machine.rpartition("-")[0] or None  # a machine's name is its MachineSet's and a suffix
