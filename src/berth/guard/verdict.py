"""Whether a binding that another scheduler chose stays within the node's drivers and slots."""

from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.reason import Reason
from berth.scheduling.cycle_state import Attempt
from berth.scheduling.plugins import node_volume_limits


def objections(cluster: Cluster, pod: Pod, node: str) -> list[Reason]:
    """Judges nothing else: the rest is the scheduler's business. The pod's own reservation is left out."""
    with cluster.what_if():
        cluster.delete(Pod, pod.key)
        attempt = Attempt(cluster, pod)
        info = attempt.nodes.infos.get(node)
        if attempt.volumes.hold:
            return [attempt.volumes.hold]
        if info is None or info.node is None:
            return [node_volume_limits.UNREPORTED]
        return [rejection.reason for rejection in node_volume_limits.reject(attempt) if rejection.nodes[info.row]]
