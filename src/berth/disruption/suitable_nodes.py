"""Remembers the nodes that suit a pod's replacement, whichever other pods they hold."""

from collections.abc import Hashable
from dataclasses import dataclass
from operator import is_not

import numpy as np

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.index.arrays import NodeBits, as_bits
from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSINode, PersistentVolume, PersistentVolumeClaim, VolumeAttachment
from berth.scheduling.engine import evaluate
from berth.scheduling.framework import Filters, PodTraits
from berth.scheduling.plugins.volume_plugin import VolumePlugin
from berth.scheduling.registry import profile_of

# Other pods, or a CSI driver's state, decide the verdicts of these filters, and of the cross-node ones.
_LEFT_OUT = frozenset(("NodeResourcesFit", "NodeVolumeLimits", "VolumeMultiAttach", "VolumeRestrictions"))
# A change to an object of any other kind may change any answer.
_FOLLOWED = (Pod, Node, CSINode, PersistentVolume, PersistentVolumeClaim, VolumeAttachment)


@dataclass(slots=True)
class _Answer:
    nodes: NodeBits = 0
    as_of: int | None = None  # the revision of the nodes; None until it is first worked out


class SuitableNodes:
    """The nodes whose labels, taints and features a pod accepts, and that its bound volumes reach.

    Replicas share one answer. Call `refresh` after the cluster has changed; no `notice` is needed.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._answers: dict[Hashable, _Answer] = {}
        self._distinct: dict[NodeBits, NodeBits] = {}  # so that equal sets take memory once
        self._read_with: tuple[object, ...] = ()
        self._nodes: list[Node | None] = []  # by row, as of the last refresh
        self._revision = -1
        self._changed_at = np.zeros(0, np.int64)
        self._unchanged: dict[int, NodeBits] = {}  # since each revision

    def refresh(self) -> None:
        cluster = self._cluster
        others = sum(count for kind, count in cluster.revision.items() if kind not in _FOLLOWED)
        if (read_with := (others, cluster.scheduler_config)) != self._read_with:
            self._read_with, self._answers, self._distinct = read_with, {}, {}
        if cluster.revision[Node] != self._revision:
            nodes = [info.node for info in cluster.nodes.each(slice(None))]
            self._revision, self._unchanged = cluster.revision[Node], {}
            changed_at = np.full(len(nodes), self._revision)
            (same,) = (~np.fromiter(map(is_not, nodes, self._nodes), np.bool_)).nonzero()
            changed_at[same] = self._changed_at[same]
            self._nodes, self._changed_at = nodes, changed_at

    def of(self, pod: Pod, reach: Hashable, afresh: bool = False) -> NodeBits:
        """For a bound pod whose claims are bound. `reach` has their volumes' node affinity and labels.

        It leaves out the nodes that have changed since it last looked, unless it is to look `afresh`.
        """
        owner = pod.metadata.controller
        key = (pod.shape, owner and owner.kind, owner and owner.name, reach)
        if (known := self._answers.get(key)) is None:
            if (replacement := replacement_for(self._cluster, pod)) is None:
                return 0
            rules = self._rules(replacement.pod, reach)  # which many workloads share
            known = self._answers[key] = self._answers.setdefault(rules or key, _Answer())
        if known.as_of is None or (afresh and known.as_of != self._revision):
            if (replacement := replacement_for(self._cluster, pod)) is None:
                return 0
            nodes = self._evaluate(replacement.pod)
            known.nodes, known.as_of = self._distinct.setdefault(nodes, nodes), self._revision
        if (unchanged := self._unchanged.get(known.as_of)) is None:
            unchanged = self._unchanged[known.as_of] = as_bits(self._changed_at <= known.as_of)
        return known.nodes & unchanged

    def _rules(self, pod: Pod, reach: Hashable) -> Hashable:
        """Equal for pods that the same nodes suit. None if a plugin cannot say what it reads of the pod."""
        if pod.refusal or pod.pinned_to or pod.requested_node:
            return None
        profile, shape = profile_of(self._cluster, pod), pod.shape
        active, traits = profile.active_for(pod), PodTraits(shape, bool(pod.volumes), False, profile.args)
        filters = (plugin for plugin in active.filters[Filters.NODE_LOCAL] if plugin.name not in _LEFT_OUT)
        plugins = [plugin for plugin in (*active.pre_filters, *filters) if not isinstance(plugin, VolumePlugin)]
        read = [plugin.node_rules(traits) for plugin in plugins]
        terms = len(shape.terms) + len(shape.spec.topology_spread_constraints)  # the engine refuses too many
        return None if None in read else (profile, reach, terms, *plugins, *read)

    def _evaluate(self, replacement: Pod) -> NodeBits:
        # That the old pod is still bound matters only to the filters that are left out.
        fit = evaluate(self._cluster, replacement, Filters.NODE_LOCAL)
        rejected = ~fit.state.nodes.present
        for plugin, rejection in fit.rejections:
            if plugin.name not in _LEFT_OUT:
                rejected |= rejection.nodes
        return 0 if fit.pre_filter_reason else as_bits(~rejected)
