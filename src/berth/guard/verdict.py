"""Whether a binding that another scheduler chose stays within the node's drivers and slots."""

from berth.cluster.state import Cluster
from berth.fit import attach_limits
from berth.fit.attempt import Attempt
from berth.kube.pod import Pod
from berth.reason import Reason


def objections(cluster: Cluster, pod: Pod, node: str) -> list[Reason]:
    """Judges nothing else: the rest is the scheduler's business. The pod's own reservation is left out."""
    with cluster.what_if():
        cluster.delete(Pod, pod.key)
        attempt = Attempt(cluster, pod)
        info = attempt.nodes.infos.get(node)
        if attempt.volumes.hold:
            return [attempt.volumes.hold]
        if info is None or info.node is None:
            return [attach_limits.UNREPORTED]
        return [rejection.reason for rejection in attach_limits.reject(attempt) if rejection.nodes[info.row]]
