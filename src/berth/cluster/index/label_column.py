"""One property of every node, such as a label's value, as a column of small integers."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np

from berth.cluster.index.arrays import Floats, Mask
from berth.cluster.index.sparse_counter import SparseCounter

V = TypeVar("V", bound=Hashable)


class LabelColumn(Generic[V]):
    """Gives each distinct value an integer code. Code 0 is None: the node lacks the value, or the row has no node."""

    def __init__(self, size: int) -> None:
        self.codes = np.zeros(size, dtype=np.int64)
        self.values: list[V | None] = [None]
        self._code_of: dict[V | None, int] = {None: 0}

    def set(self, row: int, value: V | None) -> None:
        code = self._code_of.setdefault(value, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        self.codes[row] = code

    def among(self, values: Iterable[V | None]) -> Mask:
        wanted = [self._code_of[value] for value in values if value in self._code_of]
        if len(wanted) == 1:
            return np.equal(self.codes, wanted[0])
        table = np.zeros(len(self.values), dtype=np.bool_)
        table[wanted] = True
        return table[self.codes]

    def where(self, test: Callable[[V | None], bool]) -> Mask:
        return self.among(filter(test, self.values))

    def totals(self, counter: SparseCounter, counted: Mask | None = None) -> Floats:
        """Sums the counter by code, such as pods per zone, over the rows in `counted`."""
        rows = counter.rows
        weights = counter.counts if counted is None else counter.counts * counted[rows]
        return np.bincount(self.codes[rows], weights, len(self.values)).astype(np.float64, copy=False)
