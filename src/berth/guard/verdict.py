"""Checks another scheduler's binding against the node's CSI drivers and attach limits."""

from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_virtual
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.plugins.node_volume_limits import UNREPORTED, NodeVolumeLimits


def objections(cluster: Cluster, pod: Pod, node: str) -> list[Reason]:
    """Why the node cannot attach the pod's volumes. An earlier binding of the same pod is not counted."""
    if (found := cluster.get(Node, node)) and is_virtual(found):
        return []  # its platform mounts volumes, such as EFS on Fargate, with no CSI driver on the node
    if (known := cluster.get(Pod, pod.key)) and known.occupies_node:
        with cluster.what_if():
            cluster.delete(Pod, pod.key)
            return objections(cluster, pod, node)
    state = CycleState(cluster, pod)
    info = state.nodes.infos.get(node)
    if state.volumes.unusable:
        return [state.volumes.unusable]
    if info is None or info.node is None:
        return [UNREPORTED]
    return [rejection.reason for rejection in NodeVolumeLimits().filter(state) if rejection.nodes[info.row]]
