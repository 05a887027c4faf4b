"""Fills one node in many ways at once, with the pods that the relaxation sends to its node type."""

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Problem
from berth.cluster.index.arrays import Floats, Ints

_TRIES = 48
_MOST_SENT = 64  # classes to draw from
_MOST_FILLERS = 48  # other classes, to close the gaps with
_STEERING = 6.0


def fillings(
    problem: Problem, node_type: int, left: Ints, sent: Floats, worth: Floats, rng: np.random.Generator
) -> list[tuple[float, Ints]]:
    """Each try's worth and the class of each of its pods, best first.

    A try draws pods in the proportions sent, leaning to those shaped like the free capacity. Once the node is
    nearly full, it takes whichever pod is worth most.
    """
    classes = _candidates(problem, node_type, left, sent, worth, rng)
    if not len(classes):
        return []
    amounts, shares, value = problem.amounts[classes], problem.shares(node_type, classes), worth[classes]
    # A dimension counts as much as the pods sent here press on it.
    pressure = (sent[classes] + 1e-9) @ shares
    (used,) = pressure.nonzero()
    pressure = (pressure[used] / pressure.max()) ** 2
    amounts, capacity = amounts[:, used], problem.types.capacity[node_type, used]
    shapes = shares[:, used] * pressure
    norms = np.linalg.norm(shapes, axis=1).clip(min=1e-12)
    shapes /= norms[:, None]
    preference = np.log((sent[classes] + 1e-6) * norms)
    closing = np.log(value)
    clashes = problem.clashes(classes)

    tries = np.arange(_TRIES)
    free = np.tile(capacity, (_TRIES, 1))
    available = np.tile(left[classes], (_TRIES, 1))
    taken = np.zeros_like(available)
    close_below = rng.uniform(0.05, 0.6, _TRIES) * np.linalg.norm(pressure)
    fits = available > 0
    while True:
        for dimension in range(len(used)):
            fits &= amounts[:, dimension] <= free[:, dimension, None]
        if not fits.any():
            break
        gap = free / capacity * pressure
        size = np.linalg.norm(gap, axis=1).clip(min=1e-12)
        drawn = preference + rng.gumbel(size=len(classes) + _TRIES)[tries[:, None] + np.arange(len(classes))]
        score = np.where((size < close_below)[:, None], closing, drawn) + _STEERING * (gap / size[:, None]) @ shapes.T
        picks = np.where(fits, score, -np.inf).argmax(axis=1)
        going = fits[tries, picks]
        free -= amounts[picks] * going[:, None]
        taken[tries, picks] += going
        fits &= (taken < available) & ~clashes[picks]
    totals = taken @ value
    return [(float(totals[each]), np.repeat(classes, taken[each])) for each in np.argsort(-totals, kind="stable")]


def _candidates(
    problem: Problem, node_type: int, left: Ints, sent: Floats, worth: Floats, rng: np.random.Generator
) -> Ints:
    possible = problem.feasible[:, node_type] & (left > 0) & (worth > 0)
    own, others = np.flatnonzero(possible & (sent > 1e-6)), np.flatnonzero(possible & (sent <= 1e-6))
    if len(own) > _MOST_SENT:
        own = rng.choice(own, _MOST_SENT, replace=False, p=sent[own] / sent[own].sum())
    if len(others) > _MOST_FILLERS:
        others = rng.choice(others, _MOST_FILLERS, replace=False)
    return np.concatenate((own, others))
