"""The choice of nodes as plain numbers: sorts of pod to pack into offers, within budgets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from berth.cluster.index.arrays import Floats, Ints, Mask


class Marks(NamedTuple):
    """Host ports and host anti-affinity terms, by number. A pod that bans a mark shares no node with its bearers."""

    bans: frozenset[int] = frozenset()
    bears: frozenset[int] = frozenset()

    @property
    def exclusive(self) -> frozenset[int]:
        """A node holds at most one pod with each of these."""
        return self.bans & self.bears

    def clashes(self, other: "Marks") -> bool:
        return not (self.bans.isdisjoint(other.bears) and self.bears.isdisjoint(other.bans))


class Load(NamedTuple):
    """One node, and the sort of each pod on it."""

    offer: int
    sorts: tuple[int, ...]


@dataclass(frozen=True)
class Offers:
    """Each is a template to buy, or a set of like nodes that are already on their way and cost nothing."""

    room: Floats  # by offer, then dimension; infinite where there is no limit
    cost: Floats
    tier: Ints  # 0 is the most preferred
    uses: Floats  # by budget, then offer
    budgets: Floats  # each group's maxSize, and each cap


@dataclass(frozen=True)
class Problem:
    offers: Offers
    amounts: Floats  # by sort, then dimension
    counts: Ints
    suits: Mask  # by sort, then offer
    rank: Ints  # of the pods' priority; the higher gets room first
    marks: list[Marks]

    def remainder(self, counts: Ints, budgets: Floats) -> "Problem":
        return replace(self, counts=counts, offers=replace(self.offers, budgets=budgets))

    def affordable(self, budgets: Floats) -> Mask:
        return np.asarray((self.offers.uses <= budgets[:, None]).all(axis=0))

    def shares(self, offer: int, sorts: Ints) -> Floats:
        """By sort, then dimension: the part of one node that a pod takes."""
        return np.asarray(self.amounts[sorts] / self.offers.room[offer].clip(min=1))

    def clashes(self, sorts: Ints) -> Mask:
        """For each pair of these sorts, whether their pods must be on different nodes."""
        found = np.zeros((len(sorts), len(sorts)), dtype=np.bool_)
        marked = np.flatnonzero(self._marked[sorts])
        marks = [self.marks[sort] for sort in sorts[marked].tolist()]
        if marks:
            found[np.ix_(marked, marked)] = [[one.clashes(other) for other in marks] for one in marks]
        return found

    @cached_property
    def _marked(self) -> Mask:
        return np.array([any(marks) for marks in self.marks], dtype=np.bool_)
