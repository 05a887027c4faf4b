"""Checks another scheduler's binding against the node's CSI drivers and attach limits."""

from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_virtual
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.plugins.node_volume_limits import UNREPORTED, NodeVolumeLimits
from berth.scheduling.pod_volumes import PodVolumes


def objections(cluster: Cluster, pod: Pod, node: str) -> list[Reason]:
    """Why the node cannot attach the pod's volumes. An earlier binding of the same pod is not counted."""
    if (found := cluster.get(Node, node)) and is_virtual(found):
        return []  # its platform mounts volumes, such as EFS on Fargate, with no CSI driver on the node
    if (known := cluster.get(Pod, pod.key)) and known.occupies_node:
        with cluster.what_if():
            cluster.delete(Pod, pod.key)
            return objections(cluster, pod, node)
    return [] if plainly_fits(cluster, pod, node) else rejections(cluster, pod, node)


def plainly_fits(cluster: Cluster, pod: Pod, node: str) -> bool:
    """A quick test that reads this node alone. True means that `rejections` would find none; False means nothing.

    It passes the usual binding: every claim has its volume, and each driver works and has a slot for all of them.
    """
    info, volumes = cluster.node_info(node), PodVolumes(cluster, pod)
    if not (info and info.node) or volumes.unusable or volumes.open or any(each.csi_id() for each in pod.volumes):
        return False
    drivers = filter(None, (volume.id.driver for _, volume in volumes.settled))
    return all(info.can_attach(driver, len(volumes.settled)) for driver in drivers)


def rejections(cluster: Cluster, pod: Pod, node: str) -> list[Reason]:
    """What the NodeVolumeLimits filter has against the node. The pod must not be counted on any node."""
    state = CycleState(cluster, pod)
    info = state.nodes.infos.get(node)
    if state.volumes.unusable:
        return [state.volumes.unusable]
    if info is None or info.node is None:
        return [UNREPORTED]
    return [rejection.reason for rejection in NodeVolumeLimits().filter(state) if rejection.nodes[info.row]]
