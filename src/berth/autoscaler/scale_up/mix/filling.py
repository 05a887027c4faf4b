"""Fills one node in many ways at once, with the pods that the relaxation sends to its offer."""

import numpy as np

from berth.autoscaler.scale_up.mix.problem import Problem
from berth.cluster.index.arrays import Floats, Ints

_TRIES = 48
_MOST_SENT = 64  # sorts to draw from
_MOST_FILLERS = 48  # other sorts, to close the gaps with
_STEERING = 6.0


def fillings(
    problem: Problem, offer: int, left: Ints, sent: Floats, worth: Floats, chance: np.random.Generator
) -> list[tuple[float, Ints]]:
    """Each try's worth and the sort of each of its pods, best first.

    A try draws pods in the proportions sent, leaning to those shaped like the room that is left. Once the node is
    nearly full, it takes whichever pod is worth most.
    """
    sorts = _candidates(problem, offer, left, sent, worth, chance)
    if not len(sorts):
        return []
    amounts, shares, value = problem.amounts[sorts], problem.shares(offer, sorts), worth[sorts]
    # A dimension counts as much as the pods sent here press on it.
    pressure = (sent[sorts] + 1e-9) @ shares
    (used,) = pressure.nonzero()
    pressure = (pressure[used] / pressure.max()) ** 2
    amounts, capacity = amounts[:, used], problem.offers.room[offer, used]
    shapes = shares[:, used] * pressure
    bulk = np.linalg.norm(shapes, axis=1).clip(min=1e-12)
    shapes /= bulk[:, None]
    liking = np.log((sent[sorts] + 1e-6) * bulk)
    closing = np.log(value)
    clashes = problem.clashes(sorts)

    tries = np.arange(_TRIES)
    room = np.tile(capacity, (_TRIES, 1))
    stock = np.tile(left[sorts], (_TRIES, 1))
    taken = np.zeros_like(stock)
    close_below = chance.uniform(0.05, 0.6, _TRIES) * np.linalg.norm(pressure)
    fits = stock > 0
    while True:
        for dimension in range(len(used)):
            fits &= amounts[:, dimension] <= room[:, dimension, None]
        if not fits.any():
            break
        gap = room / capacity * pressure
        size = np.linalg.norm(gap, axis=1).clip(min=1e-12)
        drawn = liking + chance.gumbel(size=len(sorts) + _TRIES)[tries[:, None] + np.arange(len(sorts))]
        score = np.where((size < close_below)[:, None], closing, drawn) + _STEERING * (gap / size[:, None]) @ shapes.T
        picks = np.where(fits, score, -np.inf).argmax(axis=1)
        going = fits[tries, picks]
        room -= amounts[picks] * going[:, None]
        taken[tries, picks] += going
        fits &= (taken < stock) & ~clashes[picks]
    totals = taken @ value
    return [(float(totals[each]), np.repeat(sorts, taken[each])) for each in np.argsort(-totals, kind="stable")]


def _candidates(
    problem: Problem, offer: int, left: Ints, sent: Floats, worth: Floats, chance: np.random.Generator
) -> Ints:
    possible = problem.suits[:, offer] & (left > 0) & (worth > 0)
    own, others = np.flatnonzero(possible & (sent > 1e-6)), np.flatnonzero(possible & (sent <= 1e-6))
    if len(own) > _MOST_SENT:
        own = chance.choice(own, _MOST_SENT, replace=False, p=sent[own] / sent[own].sum())
    if len(others) > _MOST_FILLERS:
        others = chance.choice(others, _MOST_FILLERS, replace=False)
    return np.concatenate((own, others))
