"""Picks a node among those that fit, and puts the pod there."""

import numpy as np
from msgspec.structs import replace

from berth.cluster.arrays import Scores
from berth.fit.engine import Fit
from berth.fit.resources import Scoring
from berth.fit.volume_binding import claim_writes


def total_scores(fit: Fit, scoring: Scoring) -> Scores:
    total = np.zeros(fit.attempt.nodes.size, dtype=np.int32)
    uniform = 0
    for score in fit.plugin_scores(scoring).values():
        if isinstance(score, int):
            uniform += score
        else:
            total += score
    total += uniform
    return total


def best_row(fit: Fit, scoring: Scoring) -> int | None:
    """The pod's nominated node if it fits, else the highest score, with ties broken by name."""
    nodes, feasible = fit.attempt.nodes, fit.feasible
    choices = np.count_nonzero(feasible)
    if choices < 2:
        return int(feasible.argmax()) if choices else None
    nominated = nodes.infos.get(fit.attempt.pod.nominated_node)
    if nominated and feasible[nominated.row]:
        return nominated.row
    ranking = total_scores(fit, scoring) + 1  # keeps every feasible node above the zero of the others
    ranking *= nodes.size
    ranking -= nodes.name_rank
    ranking *= feasible
    return int(ranking.argmax())


def place(fit: Fit, row: int) -> str:
    """Puts the pod and its claims on the node, and returns the node's name."""
    attempt = fit.attempt
    node = attempt.nodes.at(row).name
    for written in claim_writes(attempt, row) if attempt.pod.volumes else ():
        attempt.cluster.upsert(written)
    attempt.cluster.upsert(replace(attempt.pod, node_name=node, nominated_node=""))
    return node
