"""The annotations and taints that say who is working on a node."""

from berth.kube.objects.node import Node

HELD_BY = "berth.dev/held-by"
AUTOSCALER = "autoscaler"
UPGRADE = "upgrade/"  # and its name
OUTDATED = "berth.dev/upgrade-pending"  # the key of the taint by which an upgrade steers pods away
UNNEEDED = "berth.dev/unneeded"  # and that of the autoscaler's
# The guard's. cluster-autoscaler leaves taints with this prefix out of its templates, and counts the node as ready.
BARRED = "status-taint.cluster-autoscaler.kubernetes.io/berth-attach-limit"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

_UPGRADE_TAINTS = (OUTDATED, "UpdateInProgress", "node.cluster.x-k8s.io/outdated-revision")
_MCO = "machineconfiguration.openshift.io"


def is_held_by_autoscaler(node: Node) -> bool:
    return node.metadata.annotations.get(HELD_BY) == AUTOSCALER


def is_marked_unneeded(node: Node) -> bool:
    return any(taint.key == UNNEEDED for taint in node.spec.taints)


def is_in_upgrade(node: Node) -> bool:
    """Berth's, the Machine Config Operator's or Cluster API's."""
    annotations = node.metadata.annotations
    return (
        annotations.get(HELD_BY, "").startswith(UPGRADE)
        or annotations.get(f"{_MCO}/currentConfig") != annotations.get(f"{_MCO}/desiredConfig")
        or any(taint.key in _UPGRADE_TAINTS for taint in node.spec.taints)
    )
