"""Finds the nodes that the replacement of an evicted pod could run on."""

from collections.abc import Callable

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.index.arrays import Mask, NodeBits, as_bits
from berth.cluster.state import Cluster
from berth.disruption.simulate import possible_nodes
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import Fit, evaluate


def possible_destinations(cluster: Cluster, pod: Pod) -> Mask:
    """The nodes that could take the replacement if they were empty and uncordoned. They may include the pod's own."""

    def if_empty(fit: Fit) -> Mask:
        # A node that only other pods rule out, as by anti-affinity, can be used once they leave.
        fit.rejections = [(plugin, rejection) for plugin, rejection in fit.rejections if not plugin.cross_node]
        return possible_nodes(fit)

    return _for_replacement(cluster, pod, if_empty)


def would_move_twice(cluster: Cluster, pod: Pod, outdated: NodeBits) -> bool:
    """Whether the replacement could run elsewhere, but just now only on nodes that have yet to be drained."""
    fitting = _for_replacement(cluster, pod, lambda fit: fit.feasible) & ~cluster.nodes.named(pod.node_name)
    return bool(fitting.any() and not as_bits(fitting) & ~outdated)


def _for_replacement(cluster: Cluster, pod: Pod, nodes_of: Callable[[Fit], Mask]) -> Mask:
    """Evaluates the replacement with the pod gone, which would otherwise hold its volumes. No node, if it has none."""
    with cluster.what_if():
        cluster.delete(Pod, pod.key)
        replacement = replacement_for(cluster, pod)
        return nodes_of(evaluate(cluster, replacement.pod)) if replacement else cluster.nodes.named()
