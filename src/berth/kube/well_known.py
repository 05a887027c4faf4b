"""The labels, annotations and taints that say what a node is, and what Berth and other tools are doing to it."""

from berth.kube.objects.karpenter import NODE_POOL_LABEL
from berth.kube.objects.node import Node, Taint

HELD_BY = "berth.dev/held-by"  # the node's owner: the one upgrade or autoscaler that may drain it
AUTOSCALER = "autoscaler"
UPGRADE = "upgrade/"  # followed by the upgrade's name
OUTDATED = "berth.dev/upgrade-pending"  # the soft taint on nodes that an upgrade has yet to update
UNNEEDED = "berth.dev/unneeded"  # the soft taint on nodes that the autoscaler is going to remove
REPLACING = "berth.dev/replacing"  # the annotation on a node for which the autoscaler has requested a cheaper one
# The guard's taint. cluster-autoscaler leaves taints with this prefix out of its templates, and counts the node ready.
ATTACH_LIMIT_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/berth-attach-limit"

SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
TO_BE_DELETED = "ToBeDeletedByClusterAutoscaler"  # a taint
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SHIELDED = "berth.dev/shielded"  # lists those of the two annotations above that the node's owner added

_UPGRADE_TAINTS = (OUTDATED, "UpdateInProgress", "node.cluster.x-k8s.io/outdated-revision")
_DELETION_TAINTS = (TO_BE_DELETED, "karpenter.sh/disrupted", "karpenter.sh/disruption")
# A cloud is about to take the machine away or restart it, or has done so.
_TERMINATION_PREFIXES = (
    "aws-node-termination-handler/",  # spot interruption, rebalance, maintenance and Auto Scaling's termination
    "aks-node-termination-handler/",
    "remediator.kubernetes.azure.com/unschedulable",
    "cloud.google.com/impending-node-termination",
    "cloud.google.com/maintenance-window-started",
    "medik8s.io/drain",
    "node.cloudprovider.kubernetes.io/shutdown",
    OUT_OF_SERVICE,
)
_MCO = "machineconfiguration.openshift.io"

COMPUTE_TYPE = "eks.amazonaws.com/compute-type"  # of a label and a taint
FARGATE_SCHEDULER = "fargate-scheduler"
_VIRTUAL_LABELS = (
    (COMPUTE_TYPE, "fargate"),
    ("type", "virtual-kubelet"),  # AKS virtual nodes, Alibaba ECI, and most other providers
    ("liqo.io/type", "virtual-node"),
    ("node.kubernetes.io/instance-type", "eklet"),  # Tencent's super nodes
)
_VIRTUAL_KEYS = ("virtual-kubelet.io/provider", "node-role.kubernetes.io/virtual-node")  # of a label or a taint


def is_fargate(node: Node) -> bool:
    return node.metadata.labels.get(COMPUTE_TYPE) == "fargate"


def is_karpenter_node(node: Node) -> bool:
    """Whether Karpenter manages the node. It plans as if a PreferNoSchedule taint there kept every pod off."""
    return NODE_POOL_LABEL in node.metadata.labels


def is_virtual(node: Node) -> bool:
    """Whether the node is a Fargate or virtual-kubelet node, which has no machine to add, update or remove."""
    labels = node.metadata.labels
    return (
        any(labels.get(key) == value for key, value in _VIRTUAL_LABELS)
        or any(key in labels for key in _VIRTUAL_KEYS)
        or any(taint.key in _VIRTUAL_KEYS for taint in node.spec.taints)
    )


def drain_owner(node: Node) -> str | None:
    """The upgrade or autoscaler that has the node cordoned now.

    The annotation alone proves nothing: an admin may have uncordoned the node. Berth 0.1 also left it, without
    `SHIELDED`, on the nodes that a finished upgrade had emptied.
    """
    annotations = node.metadata.annotations
    owner = annotations.get(HELD_BY) if node.spec.unschedulable else None
    return owner if owner == AUTOSCALER or SHIELDED in annotations else None


def added_by_owner(node: Node) -> list[str]:
    """The annotations that Berth added to keep other autoscalers off a node that it drains."""
    listed = node.metadata.annotations.get(SHIELDED, "").split(",")
    return [key for key in (SCALE_DOWN_DISABLED, DO_NOT_DISRUPT) if key in listed]


def is_set_by_user(node: Node, annotation: str) -> bool:
    return node.metadata.annotations.get(annotation) == "true" and annotation not in added_by_owner(node)


def is_owned_by_autoscaler(node: Node) -> bool:
    return node.metadata.annotations.get(HELD_BY) == AUTOSCALER


def is_marked_unneeded(node: Node) -> bool:
    return any(taint.key == UNNEEDED for taint in node.spec.taints)


def termination_taint(node: Node) -> Taint | None:
    """The taint, if any, that announces a spot interruption, maintenance or a shutdown of the node."""
    return next((taint for taint in node.spec.taints if taint.key.startswith(_TERMINATION_PREFIXES)), None)


def deletion_taints(node: Node) -> list[Taint]:
    """The taints with which cluster-autoscaler or Karpenter has begun to drain the node."""
    return [taint for taint in node.spec.taints if taint.key in _DELETION_TAINTS]


def is_leaving(node: Node) -> bool:
    """Whether Berth, cluster-autoscaler or Karpenter is draining the node, or it is being deleted or terminated."""
    return bool(
        node.metadata.deletion_timestamp or drain_owner(node) or deletion_taints(node) or termination_taint(node)
    )


def is_in_upgrade(node: Node) -> bool:
    """Whether Berth, the Machine Config Operator or Cluster API is updating the node, or is about to."""
    annotations = node.metadata.annotations
    return (
        (drain_owner(node) or "").startswith(UPGRADE)
        or annotations.get(f"{_MCO}/currentConfig") != annotations.get(f"{_MCO}/desiredConfig")
        or any(taint.key in _UPGRADE_TAINTS for taint in node.spec.taints)
    )


def is_temporary_taint(taint: Taint) -> bool:
    """Whether the taint says that a node is cordoned, unhealthy or leaving, and not what the node is for."""
    key = taint.key
    is_announced = key == ATTACH_LIMIT_TAINT or key in _DELETION_TAINTS or key.startswith(_TERMINATION_PREFIXES)
    return is_announced or key.startswith("node.kubernetes.io/")
