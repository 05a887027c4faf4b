"""Finds the nodes that the replacement of an evicted pod could run on."""

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.index.arrays import Mask
from berth.cluster.state import Cluster
from berth.disruption.simulate import possible_nodes
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import evaluate


def possible_destinations(cluster: Cluster, pod: Pod) -> Mask:
    """The nodes that could take the replacement if they were empty and uncordoned. They may include the pod's own."""
    with cluster.what_if():
        cluster.delete(Pod, pod.key)  # or it would hold its volumes
        if (replacement := replacement_for(cluster, pod)) is None:
            return cluster.nodes.named()
        fit = evaluate(cluster, replacement.pod)
        # A node that only other pods rule out, as by anti-affinity, can be used once they leave.
        fit.rejections = [(plugin, rejection) for plugin, rejection in fit.rejections if not plugin.cross_node]
        return possible_nodes(fit)
