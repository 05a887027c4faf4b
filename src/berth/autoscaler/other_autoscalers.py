"""Which groups the autoscaler must leave alone. Two autoscalers on one group undo each other's work."""

from berth.cluster.state import Cluster
from berth.config.autoscaler import EVERY_GROUP, AutoscalerSettings
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_karpenter_node
from berth.nodegroups.group import Group
from berth.reason import Reason

_CLUSTER_AUTOSCALER_TAINTS = ("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler")


def cluster_autoscaler_pod(cluster: Cluster) -> str | None:
    """The ref of a running cluster-autoscaler pod, if there is one."""
    running = {pod.shape: pod for pod in cluster.all(Pod).values() if not (pod.finished or pod.terminating)}
    refs = (pod.ref for shape, pod in running.items() if any("/cluster-autoscaler:" in name for name in shape.images))
    return min(refs, default=None)


def refusal(group: Group, sign: str | None, settings: AutoscalerSettings) -> Reason | None:
    """Why Berth must not scale the group. `sign` is whatever shows that a cluster-autoscaler serves this cluster."""
    manager = None if {EVERY_GROUP, group.name} & set(settings.take_over) else _manager(group, sign)
    if manager:
        fix = f"Turn that off for the group, or pass --take-over {group.name}."
        return Reason("group-managed-elsewhere", f"group {group.name} is managed by {manager}", group.ref, fix)
    if group.provider is None or group.provided is None:
        message = f"group {group.name} has no MachineDeployment, MachineSet or NodePool of that name"
        return Reason("group-without-machine-api", message, group.ref)
    if group.provider.actuator is None:
        message = f"group {group.name} is defined by {group.provided.ref}, which Berth reads but cannot scale"
        return Reason("group-without-machine-api", message, group.ref)
    if (cluster := group.provided.unconfirmed_cluster) and not settings.cluster_is_named:
        message = f"group {group.name} is of cluster {cluster}, and no node shows that this is that cluster"
        return Reason("group-cluster-unconfirmed", message, group.ref, "If it is, pass --cluster-name.")
    return None


def _manager(group: Group, sign: str | None) -> str | None:
    if group.provided and group.provided.managed_by:
        return group.provided.managed_by
    if any(map(is_karpenter_node, group.members)):
        return "Karpenter"
    if any(taint.key in _CLUSTER_AUTOSCALER_TAINTS for node in group.members for taint in node.spec.taints):
        return "cluster-autoscaler, whose taints are on its nodes"
    # It takes only the pools that have its annotations.
    return f"cluster-autoscaler (see {sign})" if sign and group.options.max_size else None
