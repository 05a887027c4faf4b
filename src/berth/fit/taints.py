"""Cordons and taints."""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from berth.cluster.arrays import Mask, Scores
from berth.cluster.node_table import NodeTable
from berth.fit.attempt import Attempt, Rejection
from berth.fit.normalize import Points, share_of_best
from berth.kube.node import CORDON, Taint, Toleration, untolerated
from berth.reason import Reason

_CORDONED = Reason("node-unschedulable", "node(s) were unschedulable", fix="Uncordon nodes that are ready for work.")
_TAINTED = Reason(
    "taint", "node(s) had untolerated taint(s)", fix="Add a toleration if the pod belongs on those nodes."
)


def reject(attempt: Attempt) -> list[Rejection]:
    nodes, tolerations = attempt.nodes, attempt.shape.spec.tolerations

    def compute() -> list[Rejection]:
        cordoned = nodes.cordons().among([True])
        barred = cordoned.any() and untolerated([CORDON], tolerations)
        return ([Rejection(cordoned, _CORDONED)] if barred else []) + _by_taint(nodes, tolerations)

    return nodes.memo((reject, tolerations), compute)


def tolerated(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.memo(
        (tolerated, tolerations), lambda: nodes.taints().where(lambda taints: not _barring(taints, tolerations))
    )


def score(attempt: Attempt, feasible: Mask) -> Scores | int:
    nodes, tolerations = attempt.nodes, attempt.shape.spec.tolerations

    def count_discouraging() -> Points | None:
        category = nodes.taints()
        counts = [
            sum(taint.effect == "PreferNoSchedule" for taint in untolerated(taints or (), tolerations))
            for taints in category.values
        ]
        return np.array(counts, dtype=np.int32)[category.codes] if any(counts) else None

    raw = nodes.memo((score, tolerations), count_discouraging)
    return 100 if raw is None else 100 - share_of_best(raw, feasible)


def _barring(taints: tuple[Taint, ...] | None, tolerations: tuple[Toleration, ...]) -> Taint | None:
    return next((taint for taint in untolerated(taints or (), tolerations) if taint.effect != "PreferNoSchedule"), None)


def _by_taint(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> list[Rejection]:
    category = nodes.taints()
    barred_by = defaultdict(list)
    for taints in category.values:
        if taint := _barring(taints, tolerations):
            barred_by[f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"].append(taints)
    return [
        Rejection(category.among(sets), replace(_TAINTED, detail=taint)) for taint, sets in sorted(barred_by.items())
    ]
