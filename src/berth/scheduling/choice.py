"""Selects a node among those that fit, and places the pod there."""

import numpy as np
from msgspec.structs import replace

from berth.cluster.index.arrays import Ints, Scores
from berth.cluster.index.node_table import NodeTable
from berth.cluster.scheduler_config import Scoring
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import Fit


def best_row(fit: Fit, scoring: Scoring | None = None, resources_only: bool = False) -> int | None:
    """The row of the pod's nominated node if it fits, else of the highest score, with ties broken by name.

    `scoring` and `resources_only` are as for `Fit.ranking`.
    """
    nodes, feasible = fit.state.nodes, fit.feasible
    choices = np.count_nonzero(feasible)
    if choices < 2:
        return int(feasible.argmax()) if choices else None
    nominated = nodes.infos.get(fit.state.pod.nominated_node)
    if nominated and feasible[nominated.row]:
        return nominated.row
    if fit.profile.weights or scoring is Scoring.PACK:
        scores = fit.ranking(scoring, resources_only)
    else:  # kube-scheduler then takes the nodes in turn, and the first by name would fill up
        scores = np.where(feasible, nodes.columns.free("pods"), -1)
    return first_by_name(nodes, scores)


def first_by_name(nodes: NodeTable, scores: Scores | Ints) -> int:
    """Of the rows with the highest score, that of the node whose name sorts first."""
    (best,) = (scores == scores[scores.argmax()]).nonzero()
    return int(best[nodes.name_rank[best].argmin() if len(best) > 1 else 0])


def reservations(fit: Fit, row: int) -> list[KubeObject]:
    """The objects that must be written before the pod is bound to this node, such as its claims."""
    return [written for plugin in fit.plugins.reservers for written in plugin.reserve(fit.state, row)]


def reserved_pod(fit: Fit, row: int) -> Pod:
    """The pod, holding what is reserved for it on this node in objects that do not exist yet."""
    pod = fit.state.pod
    for plugin in fit.plugins.reservers:
        pod = plugin.reserved_pod(fit.state, row, pod)
    return pod


def releases(fit: Fit) -> list[KubeObject]:
    """For a pod that fits nowhere: the objects to write, such as a deallocated claim, before it is tried again."""
    for plugin in () if fit.pre_filter_reason else fit.plugins.post_filters:
        otherwise_feasible = fit.state.nodes.present.copy()
        for rejection in (found for other, found in fit.rejections if other is not plugin):
            otherwise_feasible &= ~rejection.nodes
        if writes := plugin.post_filter(fit.state, otherwise_feasible):
            return list(writes)
    return []


def release(fit: Fit) -> bool:
    """Makes the `releases` in the in-memory cluster. False if there are none, so that trying again would not help."""
    writes = releases(fit)
    for written in writes:
        fit.state.cluster.upsert(written)
    return bool(writes)


def place(fit: Fit, row: int) -> str:
    """Binds the pod to the node in the in-memory cluster, with what its plugins reserve. Returns the node's name."""
    state, pod = fit.state, fit.state.pod
    node = state.nodes.at(row).name
    if reservers := fit.plugins.reservers:
        pod = reserved_pod(fit, row)
        expected = [found for plugin in reservers for found in plugin.expected_objects(state, row)]
        for written in reservations(fit, row) + expected:
            state.cluster.upsert(written)
    state.cluster.upsert(replace(pod, node_name=node, nominated_node=""))
    return node
