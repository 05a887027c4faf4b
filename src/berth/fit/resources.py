"""CPU, memory, pod count and extended resources."""

from enum import StrEnum
from functools import lru_cache

import numpy as np

from berth.cluster.arrays import Floats, Rows, Scores
from berth.fit.attempt import Attempt, Rejection
from berth.reason import Reason


class Scoring(StrEnum):
    SPREAD = "spread"  # kube-scheduler's LeastAllocated
    PACK = "pack"  # its MostAllocated


def reject(attempt: Attempt) -> list[Rejection]:
    columns = attempt.nodes.columns
    return [
        Rejection(columns.free(resource) < amount, _shortage(resource), curable=True)
        for resource, amount in attempt.shape.requests.items()
    ]


@lru_cache(maxsize=256)
def _shortage(resource: str) -> Reason:
    if resource == "pods":
        return Reason("too-many-pods", "Too many pods", fix="Add nodes, or raise their allocatable pods.")
    return Reason("insufficient-resource", f"Insufficient {resource}", fix="Add nodes, or lower the pod's requests.")


def fit_and_balance(attempt: Attempt, scoring: Scoring) -> Scores:
    """The NodeResourcesFit and NodeResourcesBalancedAllocation scores, as two rows."""
    shape, load = attempt.shape, attempt.nodes.columns.load
    cpu, memory = shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
    asked = (cpu, memory, shape.scored_cpu, shape.scored_memory)

    def compute(rows: Rows) -> Scores:
        part = load[:, rows] if isinstance(rows, slice) else load.take(rows, axis=1)
        return _score(part, np.array(asked, dtype=np.float64)[:, None], scoring, balance=bool(cpu or memory))

    return attempt.nodes.derived((asked, scoring), compute)


def _score(load: Floats, asked: Floats, scoring: Scoring, balance: bool) -> Scores:
    # Floats give the same floors as upstream's integers for any node under 90 TB of memory.
    allocatable = load[:2]
    divisor = np.maximum(allocatable, 1)
    used = load[2:] + asked
    requested, assumed = np.minimum(used[:2], allocatable), np.minimum(used[2:], allocatable)
    shares = np.floor((assumed if scoring is Scoring.PACK else allocatable - assumed) * 100 / divisor)
    both = allocatable.all(axis=0)  # a resource that the node lacks is left out
    scores = np.zeros((2, load.shape[1]), dtype=np.int32)
    scores[0] = (shares[0] + shares[1]) / (both + 1.0)
    if balance:
        fractions = requested / divisor
        scores[1] = (1 - np.abs(fractions[0] - fractions[1]) * both / 2) * 100
    return scores
