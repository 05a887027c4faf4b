"""DaemonSet pods."""

from msgspec.structs import replace

from berth.cluster.arrays import Mask
from berth.cluster.pod_admission import DEFAULT_TOLERATIONS, PodAdmission
from berth.cluster.state import Cluster
from berth.fit import node_affinity, taints
from berth.kube.controllers import DaemonSet
from berth.kube.node import Toleration
from berth.kube.pod import Pod
from berth.workloads.factory import named, prototype, unused_name
from berth.workloads.members import members

_TOLERATED = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


def daemon_prototype(admission: PodAdmission, daemon_set: DaemonSet) -> Pod:
    spec = daemon_set.spec.template.spec
    conditions = (*_TOLERATED, "network-unavailable") if spec.host_network else _TOLERATED
    added = tuple(Toleration(f"node.kubernetes.io/{name}", "Exists", effect="NoSchedule") for name in conditions)
    return prototype(
        admission, daemon_set, {}, replace(spec, tolerations=spec.tolerations + added + DEFAULT_TOLERATIONS)
    )


def wanted_on(cluster: Cluster, daemon: Pod) -> Mask:
    nodes = cluster.nodes
    wanted = node_affinity.selected(nodes, daemon.shape) & taints.tolerated(nodes, daemon.shape.spec.tolerations)
    for name in filter(None, (daemon.requested_node, daemon.pinned_to)):
        wanted &= nodes.named(name)
    return wanted


def nodes_lacking(cluster: Cluster, daemon_set: DaemonSet, daemon: Pod) -> list[str]:
    nodes = cluster.nodes
    served = nodes.named(*(pod.node_name or pod.pinned_to for pod in members(cluster, daemon_set) if not pod.finished))
    (rows,) = (wanted_on(cluster, daemon) & ~served).nonzero()
    return sorted(info.name for info in nodes.each(rows))


def daemon_for(cluster: Cluster, daemon: Pod, node: str) -> Pod:
    meta = daemon.metadata
    return replace(named(daemon, unused_name(cluster, meta.namespace, f"{meta.generate_name}{node}")), pinned_to=node)
