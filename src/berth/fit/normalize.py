"""kube-scheduler's usual way to bring a score into 0 to 100."""

import numpy as np

from berth.cluster.arrays import Mask, Scores


def share_of_best(raw: Scores, feasible: Mask) -> Scores | int:
    best = int((raw * feasible).max())
    return (raw * np.int32(100)) // np.int32(best) if best else 0
