"""Nodes with no CSINode or with a CSI driver that is down, and pods on a node without their CSI driver."""

from collections.abc import Iterator

from berth.cluster.driver_health import drivers_served_by
from berth.cluster.index.node_match import tolerated
from berth.cluster.state import Cluster
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.guard.stuck import absent_drivers, unready_drivers_of
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSINode
from berth.reason import some_of


def unreported_nodes(cluster: Cluster) -> dict[str, bool]:
    """The nodes with no CSINode, each with whether its taints let any pod with a volume be scheduled there."""
    nodes = cluster.nodes
    reachable = tolerated(nodes, ()).copy()
    for shape in {pod.shape for pod in cluster.all(Pod).values() if pod.volumes}:
        reachable |= tolerated(nodes, shape.spec.tolerations)
    infos = (nodes.infos[name] for name in nodes.names)
    return {info.name: bool(reachable[info.row]) for info in infos if info.attach_limits is None}


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    if not cluster.all(CSINode):
        return  # CSINodes were left out of the dump, which has its own warning
    for name, is_schedulable in unreported_nodes(cluster).items():
        message = (
            f"Node {name} has no CSINode, so kube-scheduler assumes that it has every CSI driver and no attach limit."
        )
        fix = "If it is not just starting, check its kubelet. Cordon it until it has a CSINode."
        if not is_schedulable:
            fix = "Nothing, as long as its taints keep every pod with a volume away."
        yield Finding(
            "csinode-missing", Severity.WARNING if is_schedulable else Severity.INFO, f"Node/{name}", message, fix
        )
    yield from _unready_drivers(cluster)
    for pod in cluster.in_order(Pod):
        if pod.occupies_node and pod.volumes and (absent := absent_drivers(cluster, pod)):
            outlook = "It runs, but its volumes cannot be unmounted" if pod.started else "It cannot start"
            message = f"Pod {pod.key} is on node {pod.node_name}, whose CSINode lacks {absent[0]}. {outlook}."
            elsewhere = "" if pod.started else ", or cordon the node and then delete the pod"
            fix = f"Get the driver's DaemonSet running on that node{elsewhere}."
            yield Finding("driver-absent", Severity.WARNING if pod.started else Severity.ERROR, pod.ref, message, fix)


def _unready_drivers(cluster: Cluster) -> Iterator[Finding]:
    for name in cluster.nodes.names:
        info = cluster.nodes.infos[name]
        if info.node and info.node.is_unready:
            continue  # all its pods are marked not ready, and its taint keeps new ones away
        for driver in sorted(info.unready_drivers.intersection(info.attach_limits or ())):
            plugin = min(key for key, pod in info.csi_plugins.items() if driver in drivers_served_by(pod))
            starting = (pod for pod in info.pods.values() if pod.volumes and not pod.started)
            stuck = sorted(pod.key for pod in starting if driver in unready_drivers_of(cluster, pod))
            effect = f"These pods cannot start: {some_of(stuck)}" if stuck else "kube-scheduler still sends pods there"
            message = f"The CSINode of {name} lists {driver}, but the driver's pod {plugin} is not ready. {effect}."
            fix = "If it is not just restarting, check that pod's log. Cordon the node until the pod is ready."
            yield Finding("driver-unready", Severity.ERROR if stuck else Severity.WARNING, f"Node/{name}", message, fix)
