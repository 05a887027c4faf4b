"""Nodes with no CSINode or with a CSI driver that is down, and pods on a node without their CSI driver."""

from collections import defaultdict
from collections.abc import Iterator

from berth.cluster.driver_health import drivers_served_by
from berth.cluster.index.node_match import tolerated
from berth.cluster.state import Cluster
from berth.doctor.context import CheckContext
from berth.doctor.driver_daemons import DriverDaemons, Obstacle, unready_detail
from berth.doctor.result import Finding, Severity, workload_ref
from berth.doctor.waiting import are_young, awaits_volumes, cannot_start
from berth.guard.stuck import absent_drivers, unready_drivers_of
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSINode
from berth.kube.well_known import is_virtual
from berth.reason import counted, some_of


def unreported_nodes(cluster: Cluster) -> dict[str, bool]:
    """The real nodes with no CSINode, each with whether its taints let any pod with a volume be scheduled there."""
    nodes = cluster.nodes
    reachable = tolerated(nodes, ()).copy()
    for shape in {pod.shape for pod in cluster.all(Pod).values() if pod.volumes}:
        reachable |= tolerated(nodes, shape.spec.tolerations)
    infos = (nodes.infos[name] for name in nodes.names if not is_virtual(cluster.all(Node)[name]))
    return {info.name: bool(reachable[info.row]) for info in infos if info.attach_limits is None}


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    if not cluster.all(CSINode):
        return  # CSINodes were left out of the dump, which has its own warning
    yield from _without_csinode(cluster)
    yield from _unready_drivers(check_context)
    yield from _absent_drivers(check_context)


def _without_csinode(cluster: Cluster) -> Iterator[Finding]:
    for name, is_schedulable in unreported_nodes(cluster).items():
        message = (
            f"Node {name} has no CSINode, so kube-scheduler assumes that it has every CSI driver and no attach limit."
        )
        fix = "If it is not just starting, check its kubelet. Cordon it until it has a CSINode."
        if not is_schedulable:
            fix = "Nothing, as long as its taints keep every pod with a volume away."
        severity = Severity.WARNING if is_schedulable else Severity.INFO
        pods = (pod for pod in cluster.nodes.infos[name].pods.values() if pod.volumes)
        yield Finding("csinode-missing", severity, f"Node/{name}", message, fix).affecting(cluster, pods)


def _absent_drivers(check_context: CheckContext) -> Iterator[Finding]:
    cluster, now = check_context.cluster, check_context.now
    on_node: defaultdict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod in check_context.pods_with_volumes():
        for driver in absent_drivers(cluster, pod) if pod.occupies_node else ():
            on_node[driver, pod.node_name].append(pod)
    daemons = DriverDaemons(cluster)
    alike: defaultdict[tuple[str, str, str], list[tuple[Obstacle, list[Pod]]]] = defaultdict(list)
    for (driver, name), pods in on_node.items():
        obstacle = daemons.obstacle(driver, cluster.all(Node)[name])
        alike[driver, obstacle.at_fault, obstacle.text].append((obstacle, pods))
    for (driver, *_), entries in alike.items():
        obstacle, pods = entries[0][0], [pod for _, pods in entries for pod in pods]
        nodes, stuck = sorted({pod.node_name for pod in pods}), [pod for pod in pods if not pod.started]
        severity, effect = Severity.WARNING, f"The volumes of {some_of([pod.key for pod in pods])} cannot be unmounted"
        if stuck:
            may_pass = are_young(stuck, now) and not obstacle.is_lasting
            severity, effect = Severity.INFO if may_pass else Severity.ERROR, cannot_start(stuck, now)
        where = f"{counted(len(nodes), 'node')} lack" if nodes[1:] else f"node {nodes[0]} lacks"
        message = f"{effect}: {where} CSI driver {driver}, and {obstacle.text}."
        fix = obstacle.fix + (" Or cordon the node and then delete the pod." if stuck else "")
        finding = Finding(
            "driver-absent", severity, (stuck or pods)[0].ref, message, fix, obstacle.patch, obstacle.at_fault
        )
        plugins = (each.plugin.ref for each, _ in entries if each.plugin)
        yield finding.affecting(cluster, pods, [*(f"Node/{name}" for name in nodes), *plugins])


def _unready_drivers(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    down: defaultdict[tuple[str, str], list[Pod]] = defaultdict(list)
    for name in cluster.nodes.names:
        info = cluster.nodes.infos[name]
        if info.node and info.node.is_unready:
            continue  # all its pods are marked not ready, and its taint keeps new ones away
        for driver in sorted(info.unready_drivers.intersection(info.attach_limits or ())):
            plugin = next(pod for _, pod in sorted(info.csi_plugins.items()) if driver in drivers_served_by(pod))
            down[driver, workload_ref(cluster, plugin)].append(plugin)
    for (driver, workload), plugins in down.items():
        first, nodes = plugins[0], [plugin.node_name for plugin in plugins]
        neighbours = (pod for name in nodes for _, pod in sorted(cluster.nodes.infos[name].pods.items()))
        users = [pod for pod in neighbours if pod.volumes and driver in unready_drivers_of(cluster, pod)]
        stuck = list(filter(awaits_volumes, users))
        effect = f"{cannot_start(stuck, check_context.now)} there" if stuck else "kube-scheduler still sends pods there"
        others = f" The same goes for {counted(len(nodes) - 1, 'other node')}." if nodes[1:] else ""
        message = (
            f"The CSINode of {nodes[0]} lists {driver}, but the driver's pod {first.key} is not ready"
            f"{unready_detail(first)}.{others} {effect}."
        )
        fix = "If it is not just restarting, check that pod's log. Cordon the node until the pod is ready."
        severity = Severity.WARNING if are_young(stuck, check_context.now) else Severity.ERROR
        finding = Finding("driver-unready", severity, f"Node/{nodes[0]}", message, fix, cause=workload)
        yield finding.affecting(cluster, [*plugins, *(stuck or users)], (f"Node/{name}" for name in nodes))
