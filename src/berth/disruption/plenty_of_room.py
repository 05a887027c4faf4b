"""Shows without moving them that a node's pods would all find a place, as on most nodes of a large cluster."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.index.arrays import Mask
from berth.cluster.state import Cluster
from berth.disruption.alike import eviction_class
from berth.disruption.simulate import counts_cordons
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import evaluate
from berth.scheduling.framework import Filters, PodTest
from berth.scheduling.rough import feasible_if_plain


class _Places(NamedTuple):
    """Where the replacement of one pod fits, while all other pods stay."""

    nodes: int
    is_plain: bool = False
    depends_on: Sequence[PodTest] = ()  # for the pods whose move could take a whole topology domain from it


_UNSURE = _Places(0)


class PlentyOfRoom:
    """Judges the nodes of a cluster, one at a time. Make a new one after each change to the cluster that stands.

    A pod is sure of a place if it fits on as many nodes as there are pods to move, and each of the others can take
    only one of those nodes from it.
    """

    def __init__(self, cluster: Cluster, open_nodes: Mask, starts_first: Callable[[Pod], bool] | None) -> None:
        self._cluster, self._open, self._starts_first = cluster, open_nodes, starts_first
        self._by_class: dict[Hashable, _Places] = {}

    @property
    def is_outgrown(self) -> bool:
        """Whether the node table has gained rows. It keeps them even after the what-if that added nodes."""
        return len(self._open) != self._cluster.nodes.size

    def for_pods(self, pods: list[Pod]) -> bool:
        """The pods must be all that leave one node."""
        # The count may include their node, and that of the pod which was judged for the class.
        return all(self._sure_places(pod) >= len(pods) + 2 for pod in pods)

    def _sure_places(self, pod: Pod) -> float:
        cluster = self._cluster
        if (places := self._by_class.get(alike := eviction_class(cluster, pod))) is None:
            if (replacement := replacement_for(cluster, pod)) is None:
                return np.inf
            places = self._places(pod, replacement.pod)
        if places.depends_on:
            others = [other for other in cluster.nodes.infos[pod.node_name].pods.values() if other is not pod]
            if any(any(map(test, others)) for test in places.depends_on):
                return 0  # nor does its count hold for the rest of its class
        self._by_class[alike] = places
        if not places.is_plain and self._starts_first and self._starts_first(pod):
            return 0  # it competes with its own replacement
        return places.nodes

    def _places(self, pod: Pod, replacement: Pod) -> _Places:
        cluster = self._cluster
        if (feasible := feasible_if_plain(cluster, replacement)) is not None:
            return _Places(int(np.count_nonzero(feasible & self._open)), is_plain=True)
        if counts_cordons(cluster.as_filtered(pod)) or pod.shape.pod_group or any(v.ephemeral for v in pod.volumes):
            return _UNSURE
        if (pod.own_claims or pod.shape.spec.resource_claims) and cluster.devices.shared_pools():
            return _UNSURE
        with cluster.what_if():
            cluster.delete(Pod, pod.key)
            fit = evaluate(cluster, replacement)
            if fit.state.volumes.open:  # the storage that it needs may serve many nodes
                return _UNSURE
            filters = (plugin for plugin in fit.plugins.filters[Filters.ALL] if plugin.cross_node)
            tests = [test for plugin in filters if (test := plugin.relevant_pods(fit.state))]
            return _Places(int(np.count_nonzero(fit.feasible & self._open)), depends_on=tests)
