"""kube-scheduler's usual way to bring a score into 0 to 100."""

import numpy as np
from numpy.typing import NDArray

from berth.cluster.index.arrays import Mask, Scores

Points = NDArray[np.int32]


def share_of_best(raw: Points, feasible: Mask) -> Scores | int:
    best = int((raw * feasible).max())
    return (raw * 100 // best).astype(np.int16) if best else 0
