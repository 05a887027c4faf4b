"""TaintToleration: taints and cordons that the pod does not tolerate."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from msgspec.structs import replace

from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.index.node_match import barring_taint
from berth.cluster.index.node_table import NodeTable
from berth.kube.objects.node import CORDON, Toleration, untolerated
from berth.kube.objects.shape import Shape
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.events import Change
from berth.scheduling.framework import Plugin, PodTraits
from berth.scheduling.normalize import Points, share_of_best

_CORDONED = Reason("node-unschedulable", "node(s) were unschedulable", fix="Uncordon nodes that are ready for work.")
_TAINTED = Reason(
    "taint", "node(s) had untolerated taint(s)", fix="Add a toleration if the pod belongs on those nodes."
)
_COMPARISON_GATE, _COMPARISON_FROM = "TaintTolerationComparisonOperators", (1, 35)


class TaintToleration(Plugin):
    """Rejects nodes whose taints, or cordon, the pod does not tolerate. It stands for NodeUnschedulable too."""

    name = "TaintToleration"
    queueing_hints = {code: [Change.NODE_ADDED_OR_UPDATED] for code in ("node-unschedulable", "taint")}
    always_filters = True  # for cordons and NoExecute taints

    def node_rules(self, pod: PodTraits) -> Hashable:
        return pod.shape.spec.tolerations

    def filter(self, state: CycleState) -> list[Rejection]:
        nodes, own, tolerations = state.nodes, state.shape.spec.tolerations, _honoured(state, state.filtered)

        def compute() -> list[Rejection]:
            cordoned = nodes.cordons().among([True])
            barred = cordoned.any() and untolerated([CORDON], own)
            return ([Rejection(cordoned, _CORDONED)] if barred else []) + _by_taint(nodes, tolerations)

        return nodes.memo((self, "filter", own, own is tolerations or tolerations), compute)

    def score(self, state: CycleState, feasible: Mask) -> Scores | int:
        nodes, tolerations = state.nodes, _honoured(state, state.shape)

        def count_soft_taints() -> Points | None:
            column = nodes.taints()
            counts = [
                sum(taint.effect == "PreferNoSchedule" for taint in untolerated(taints or (), tolerations))
                for taints in column.values
            ]
            return np.array(counts, dtype=np.int32)[column.codes] if any(counts) else None

        raw = nodes.memo((self, "score", tolerations), count_soft_taints)
        return 100 if raw is None else 100 - share_of_best(raw, feasible)


def _honoured(state: CycleState, shape: Shape) -> tuple[Toleration, ...]:
    """An API server accepts Gt and Lt only with their gate on, so from 1.35 that is assumed unless it is set off."""
    tolerations, config = shape.spec.tolerations, state.config
    if shape.compares_taints and not dict(config.feature_gates).get(
        _COMPARISON_GATE, config.kubernetes_version >= _COMPARISON_FROM
    ):
        return tuple(each for each in tolerations if not each.compares)
    return tolerations


def _by_taint(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> list[Rejection]:
    column = nodes.taints()
    barred_by = defaultdict(list)
    for taints in column.values:
        if taint := barring_taint(taints, tolerations):
            barred_by[f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"].append(taints)
    return [Rejection(column.among(sets), _tainted(taint)) for taint, sets in sorted(barred_by.items())]


def _tainted(taint: str) -> Reason:
    """Kubernetes' own taints mark a node's trouble, which no pod should be made to tolerate."""
    fix = "Repair or replace those nodes." if taint.startswith("node.kubernetes.io/") else _TAINTED.fix
    return replace(_TAINTED, detail=taint, fix=fix)
