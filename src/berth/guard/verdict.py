"""Whether a binding that another scheduler chose stays within the node's drivers and slots."""

from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.plugins.node_volume_limits import UNREPORTED, NodeVolumeLimits


def objections(cluster: Cluster, pod: Pod, node: str) -> list[Reason]:
    """Judges nothing else: the rest is the scheduler's business. The pod's own reservation is left out."""
    with cluster.what_if():
        cluster.delete(Pod, pod.key)
        state = CycleState(cluster, pod)
        info = state.nodes.infos.get(node)
        if state.volumes.hold:
            return [state.volumes.hold]
        if info is None or info.node is None:
            return [UNREPORTED]
        return [rejection.reason for rejection in NodeVolumeLimits().filter(state) if rejection.nodes[info.row]]
