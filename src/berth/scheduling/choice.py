"""Picks a node among those that fit, and puts the pod there."""

import numpy as np
from msgspec.structs import replace

from berth.scheduling.engine import Fit
from berth.scheduling.plugins.node_resources import Scoring
from berth.scheduling.plugins.volume_binding import claim_writes, shared_volumes_to_come


def best_row(fit: Fit, scoring: Scoring) -> int | None:
    """The pod's nominated node if it fits, else the highest score, with ties broken by name."""
    nodes, feasible = fit.state.nodes, fit.feasible
    choices = np.count_nonzero(feasible)
    if choices < 2:
        return int(feasible.argmax()) if choices else None
    nominated = nodes.infos.get(fit.state.pod.nominated_node)
    if nominated and feasible[nominated.row]:
        return nominated.row
    scores = fit.ranking(scoring)
    (best,) = (scores == scores[scores.argmax()]).nonzero()
    return int(best[nodes.name_rank[best].argmin()])


def place(fit: Fit, row: int) -> str:
    """Puts the pod and its claims on the node, and returns the node's name."""
    state = fit.state
    node = state.nodes.at(row).name
    for written in claim_writes(state, row) + shared_volumes_to_come(state, row) if state.pod.volumes else ():
        state.cluster.upsert(written)
    state.cluster.upsert(replace(state.pod, node_name=node, nominated_node=""))
    return node
