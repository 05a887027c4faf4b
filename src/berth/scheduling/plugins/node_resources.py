"""CPU, memory, pod count and extended resources."""

from enum import StrEnum
from functools import lru_cache

import numpy as np

from berth.cluster.index.arrays import Floats, Rows, Scores
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection


class Scoring(StrEnum):
    SPREAD = "spread"  # kube-scheduler's LeastAllocated
    PACK = "pack"  # its MostAllocated


def reject(state: CycleState) -> list[Rejection]:
    columns = state.nodes.columns
    return [
        Rejection(columns.free(resource) < amount, _shortage(resource), resolvable=True)
        for resource, amount in state.shape.requests.items()
    ]


def reject_beside(state: CycleState, coming: dict[str, list[Pod]]) -> list[Rejection]:
    """As `reject` would on the named nodes, once the pods that are coming to each were there."""
    nodes, rejections = state.nodes, []
    for resource, amount in state.shape.requests.items():
        short = [
            info.row
            for name, pods in coming.items()
            if (info := nodes.infos[name]).free(resource) - sum([pod.shape.requests.get(resource, 0) for pod in pods])
            < amount
        ]
        rejections.append(Rejection(nodes.marking(short), _shortage(resource), resolvable=True))
    return rejections


@lru_cache(maxsize=256)
def _shortage(resource: str) -> Reason:
    if resource == "pods":
        return Reason("too-many-pods", "Too many pods", fix="Add nodes, or raise their allocatable pods.")
    return Reason("insufficient-resource", f"Insufficient {resource}", fix="Add nodes, or lower the pod's requests.")


def score(state: CycleState, scoring: Scoring) -> Scores:
    """The sum of the two plugins' scores."""
    asked, load = _asked(state.shape), state.nodes.columns.load

    def compute(rows: Rows) -> Scores:
        fit, balance = _scores(load if isinstance(rows, slice) else load.take(rows, axis=1), asked, scoring)
        return fit + balance

    return state.nodes.derived((asked, scoring), compute)


def score_parts(state: CycleState, scoring: Scoring) -> dict[str, Scores | int]:
    fit, balance = _scores(state.nodes.columns.load, _asked(state.shape), scoring)
    return {"NodeResourcesFit": fit, "NodeResourcesBalancedAllocation": balance}


def _asked(shape: Shape) -> tuple[int, int, int, int]:
    """What the pod adds to the first four rows of the load."""
    cpu, memory = shape.scored_incoming
    return -100 * cpu, -100 * memory, shape.requests.get("cpu", 0), shape.requests.get("memory", 0)


def _scores(load: Floats, asked: tuple[int, ...], scoring: Scoring) -> tuple[Scores, Scores | int]:
    # Floats give the same floors as upstream's integers for any node under 90 TB of memory.
    shares = load[:4] + np.array(asked, dtype=np.float64)[:, None]
    shares /= load[4:8]
    spare = np.maximum(shares[:2], 0)
    percent = (100 - np.ceil(spare)) * (load[4:6] > 1) if scoring is Scoring.PACK else np.floor(spare)
    fit = ((percent[0] + percent[1]) * load[8]).astype(np.int16)
    if not (asked[2] or asked[3]):
        return fit, 0
    used = np.minimum(shares[2:], 1)
    return fit, ((1 - np.abs(used[0] - used[1]) * load[9]) * 100).astype(np.int16)
