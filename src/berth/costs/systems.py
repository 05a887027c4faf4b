"""Keeps each pod on the architectures and operating systems that its images are known to run on."""

from collections.abc import Iterable

from msgspec.structs import replace

from berth.cluster.admission.workloads.replacement import renew_ephemeral_claims, replacement_for
from berth.cluster.image_support import ImageSupport, Systems, keeping_off, narrowed, systems_of
from berth.cluster.index.arrays import Mask
from berth.cluster.index.node_match import match_labels
from berth.cluster.state import Cluster
from berth.kube.objects.meta import Labels
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.selectors import Selector
from berth.scheduling.engine import evaluate
from berth.scheduling.preemption import resolvable_nodes


class KnownSystems:
    """The solver gets pods whose affinity says so. Steps are checked on the real pods, with fewer nodes open to each.

    A narrower affinity would change which nodes a topology spread counts, so it cannot serve for the check.
    """

    def __init__(self, cluster: Cluster, support: ImageSupport, pods: Iterable[Pod]) -> None:
        self._cluster, self.support = cluster, support
        self._wanted = set(map(support.of, pods))
        self._present: Systems = frozenset()
        self.expect(node.metadata.labels for node in cluster.all(Node).values())

    def is_wanted(self, labels: Labels) -> bool:
        """Whether any pod is known to run on a node with these labels."""
        return any(map(systems_of(labels).issubset, self._wanted))

    def expect(self, nodes: Iterable[Labels]) -> None:
        """Notes the labels of nodes that may be added."""
        self._present = self._present.union(*set(map(systems_of, nodes)))

    def confined(self, pod: Pod) -> Pod:
        rules = self._rules(pod)
        return replace(pod, shape=narrowed(pod.shape, rules)) if rules else pod

    def nodes_for(self, pod: Pod) -> Mask:
        return match_labels(self._cluster.nodes, self._rules(pod))

    def is_stray(self, key: str) -> bool:
        """Whether this pod is bound to a node that it is not known to run on."""
        pod = self._cluster.get(Pod, key)
        node = self._cluster.get(Node, pod.node_name) if pod else None
        return bool(pod and node and not self.support.allows(pod, node.metadata.labels))

    def may_stray(self, key: str, among: Mask) -> bool:
        """Whether only other pods could keep the pod's replacement off a node where it is not known to run."""
        cluster, pod = self._cluster, self._cluster.get(Pod, key)
        if pod is None or not (unknown := among & ~self.nodes_for(pod)).any():
            return False
        if (replacement := replacement_for(cluster, pod)) is None:
            return False
        with cluster.what_if():
            cluster.delete(Pod, key)
            if replacement.pod.volumes:
                renew_ephemeral_claims(cluster, replacement.pod)
            return bool((unknown & resolvable_nodes(evaluate(cluster, replacement.pod))).any())

    def _rules(self, pod: Pod) -> Selector:
        is_mixed = len(self._present) > len(systems_of({}))
        return keeping_off(self._present - known) if is_mixed and (known := self.support.of(pod)) else ()
