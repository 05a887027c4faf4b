"""The choice of nodes as plain numbers: classes of pods to pack into types of node, within limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from berth.cluster.index.arrays import Floats, Ints, Mask


class Conflicts(NamedTuple):
    """Host ports and host anti-affinity terms, by number. A pod that forbids one avoids pods that carry it."""

    forbids: frozenset[int] = frozenset()
    carries: frozenset[int] = frozenset()

    @property
    def exclusive(self) -> frozenset[int]:
        """The conflicts that a pod both forbids and carries, so that a node takes at most one such pod."""
        return self.forbids & self.carries

    def clashes(self, other: "Conflicts") -> bool:
        return not (self.forbids.isdisjoint(other.carries) and self.carries.isdisjoint(other.forbids))


class PackedNode(NamedTuple):
    """One node, and the class of each pod on it."""

    node_type: int
    classes: tuple[int, ...]


@dataclass(frozen=True)
class NodeTypes:
    """The types of node to pack into. Each is a template, or a set of like upcoming nodes, which cost nothing."""

    capacity: Floats  # free, by type and dimension; infinite where there is no limit
    cost: Floats
    tier: Ints  # 0 is the most preferred
    uses: Floats  # by limit and type: what one node counts toward the limit
    limits: Floats  # what is left of each group's maxSize and resource limits, and of each cap

    @property
    def price_level(self) -> Ints:
        """By type, a number that types of equal cost share, such as one instance type in several zones."""
        return np.unique(self.cost, return_inverse=True)[1]


@dataclass(frozen=True)
class Problem:
    types: NodeTypes
    amounts: Floats  # by class, then dimension
    counts: Ints
    feasible: Mask  # by class, then node type
    rank: Ints  # of the pods' priority; the higher is placed first
    conflicts: list[Conflicts]

    def remainder(self, counts: Ints, limits: Floats) -> "Problem":
        return replace(self, counts=counts, types=replace(self.types, limits=limits))

    def within_limits(self, limits: Floats) -> Mask:
        """For each node type, whether these limits allow one more node of it."""
        return np.asarray((self.types.uses <= limits[:, None]).all(axis=0))

    def shares(self, node_type: int, classes: Ints) -> Floats:
        """The share of one node that a pod takes, by class and then dimension."""
        return np.asarray(self.amounts[classes] / self.types.capacity[node_type].clip(min=1))

    def usable_capacity(self, node_type: int, classes: Ints) -> Floats:
        """A node's capacity, down to a multiple of these requests' common divisor, since no sum of them uses more."""
        amounts, capacity = self.amounts[classes], np.array(self.types.capacity[node_type])
        is_whole = ((amounts < 2**53) & (amounts % 1 == 0)).all(axis=0) & amounts.any(axis=0)
        is_whole &= (capacity > 0) & (capacity < np.inf)
        capacity[is_whole] -= capacity[is_whole] % np.gcd.reduce(amounts[:, is_whole].astype(np.int64), axis=0)
        return capacity

    def clashes(self, classes: Ints) -> Mask:
        """For each pair of these classes, whether their pods must be on different nodes."""
        found = np.zeros((len(classes), len(classes)), dtype=np.bool_)
        conflicting = np.flatnonzero(self._has_conflicts[classes])
        conflicts = [self.conflicts[pod_class] for pod_class in classes[conflicting].tolist()]
        if conflicts:
            found[np.ix_(conflicting, conflicting)] = [[one.clashes(other) for other in conflicts] for one in conflicts]
        return found

    @cached_property
    def _has_conflicts(self) -> Mask:
        return np.array([any(conflicts) for conflicts in self.conflicts], dtype=np.bool_)
