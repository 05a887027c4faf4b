"""Scales raw scores to 0 to 100, as kube-scheduler's DefaultNormalizeScore does."""

import numpy as np
from numpy.typing import NDArray

from berth.cluster.index.arrays import Mask, Scores

Points = NDArray[np.int32]


def share_of_best(raw: Points, feasible: Mask) -> Scores | int:
    """Each raw score as a percentage of the highest among the feasible nodes."""
    best = int((raw * feasible).max())
    return (raw * 100 // best).astype(np.int16) if best else 0
