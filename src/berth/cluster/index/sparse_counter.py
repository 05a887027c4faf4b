"""Sparse counts per node row, cheap both to update and to hand to numpy."""

from array import array
from collections.abc import Hashable
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from berth.cluster.index.arrays import Ints

K = TypeVar("K", bound=Hashable)


class SparseCounter:
    __slots__ = ("_counts", "_position", "_rows")

    def __init__(self, counts: dict[int, int] | None = None) -> None:
        """`counts` is by row, and has no zero."""
        self._rows = array("q", counts or ())
        self._counts = array("q", counts.values() if counts else ())
        self._position = dict(zip(counts, count(), strict=False)) if counts else {}

    def add(self, row: int, change: int) -> None:
        position = self._position.get(row)
        if position is None:
            self._position[row] = len(self._rows)
            self._rows.append(row)
            self._counts.append(change)
            return
        self._counts[position] += change
        if not self._counts[position]:
            last_row, last_count = self._rows.pop(), self._counts.pop()
            del self._position[row]
            if last_row != row:
                self._rows[position], self._counts[position] = last_row, last_count
                self._position[last_row] = position

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, row: int) -> bool:
        return row in self._position

    def only(self, row: int) -> bool:
        """Whether it counts one on this row, and nothing else."""
        return len(self._rows) == 1 and self._rows[0] == row and self._counts[0] == 1

    @property
    def rows(self) -> Ints:
        return np.frombuffer(self._rows.tobytes(), np.int64)

    @property
    def counts(self) -> Ints:
        return np.frombuffer(self._counts.tobytes(), np.int64)


class SparseCounters(dict[K, SparseCounter], Generic[K]):
    """A SparseCounter for each key. A key is deleted once all its counts are zero."""

    def add(self, key: K, row: int, change: int) -> None:
        counter = self.get(key)
        if counter is None:
            counter = self[key] = SparseCounter()
        counter.add(row, change)
        if change < 0 and not counter:
            del self[key]

    def holds(self, key: K, row: int) -> bool:
        return key in self and row in self[key]
