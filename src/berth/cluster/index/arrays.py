"""Names for the arrays that hold one entry per node row."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Scores = NDArray[np.int16]
Rows = Ints | slice
NodeBits = int  # a set of nodes, with one bit for each row


def as_bits(nodes: Mask) -> NodeBits:
    return int.from_bytes(np.packbits(nodes, bitorder="little").tobytes(), "little")


def as_mask(nodes: NodeBits, size: int) -> Mask:
    packed = np.frombuffer(nodes.to_bytes(-(-size // 8), "little"), np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").view(np.bool_)
