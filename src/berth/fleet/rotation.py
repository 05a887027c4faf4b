"""Assigns instance ordinals to a policy's regions, by weighted round-robin."""

import heapq
from fractions import Fraction


class Rotation:
    """Orders regions by Webster's highest-averages method, with ties by position. Equal weights give round-robin."""

    def __init__(self, weights: list[tuple[str, int]]) -> None:
        self._order: list[str] = []
        self._next = [(Fraction(1, weight), position, name, weight) for position, (name, weight) in enumerate(weights)]
        heapq.heapify(self._next)

    def region_of(self, ordinal: int) -> str:
        while len(self._order) <= ordinal:
            due, position, name, weight = self._next[0]
            heapq.heapreplace(self._next, (due + Fraction(2, weight), position, name, weight))
            self._order.append(name)
        return self._order[ordinal]
