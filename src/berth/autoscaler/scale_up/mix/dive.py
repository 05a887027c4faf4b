"""Rounds the pattern program to whole nodes: chooses their numbers, and then takes one pattern after another."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from berth.autoscaler.scale_up.mix.patterns import PatternProgram
from berth.autoscaler.scale_up.mix.problem import Problem
from berth.cluster.index.arrays import Floats, Ints
from berth.progress import Progress

_MOST_CHOICES = 3  # of the numbers of nodes
_MOST_STEPS = 80
_SINGLES = 4  # patterns that a step may try alone
_FIRST_ROUNDS = 25
_STEP_ROUNDS = 6


class _Partial(NamedTuple):
    """Some nodes, and what is left to do."""

    taken: list[Ints]  # a pattern for each node
    rest: Problem
    quotas: Floats  # by node type, those chosen but not yet filled
    program: PatternProgram | None  # solved for the rest, unless no pod is left

    @property
    def fits(self) -> bool:
        return self.program is None or self.program.is_within_quotas


class Dive:
    """Looks for cheap nodes for all of a problem's pods. Each try starts with the patterns of those before it."""

    def __init__(self, problem: Problem, patterns: Ints) -> None:
        self._problem, self._patterns = problem, patterns
        self._each_type = np.arange(len(problem.types.cost))

    def aim_at(self, nodes: Floats, by_type: bool) -> None:
        """Looks for patterns that would fit the pods on this many nodes of each type, or of each price level."""
        groups = self._each_type if by_type else self._problem.types.price_level
        program = PatternProgram(self._problem, self._patterns, groups)
        program.solve(nodes, _FIRST_ROUNDS)
        self._patterns = program.patterns

    def cheaper_than(self, budget: float, progress: Progress) -> list[Ints] | None:
        """A pattern for each node. Whenever the pods that are left no longer fit on those chosen, it chooses anew."""
        costs, total, choices = self._problem.types.cost, int(self._problem.counts.sum()), 0
        program = PatternProgram(self._problem, self._patterns, self._each_type)
        partial = _Partial([], self._problem, np.zeros(len(costs)), program)
        for _ in range(_MOST_STEPS):
            progress("Packing the mix more tightly", total - int(partial.rest.counts.sum()), total)
            if partial.program is None:
                return partial.taken
            if choices and partial.fits:
                following = self._step(partial, partial.program)
            else:
                following = self._choose(partial, partial.program) if choices < _MOST_CHOICES else None
                choices += 1
            if not following or following.quotas @ costs + sum(costs[each[0]] for each in following.taken) >= budget:
                break
            partial = following
        return None

    def _choose(self, partial: _Partial, program: PatternProgram) -> _Partial | None:
        program.solve(np.zeros(len(self._each_type)), _FIRST_ROUNDS)
        if not partial.taken:
            self._patterns = program.patterns
        quotas = program.whole_nodes()
        return None if quotas is None else self._solved(partial._replace(quotas=quotas), program.patterns)

    def _step(self, partial: _Partial, program: PatternProgram) -> _Partial | None:
        """Takes the first set of patterns after which the rest still fit, or failing that the very first."""
        first = None
        for patterns in _most_used(program):
            if following := _taking(partial, patterns):
                following = self._solved(following, program.patterns)
                if following.fits:
                    return following
                first = first or following
        return first

    def _solved(self, partial: _Partial, patterns: Ints) -> _Partial:
        if not partial.rest.counts.any():
            return partial._replace(program=None)
        program = PatternProgram(partial.rest, patterns, self._each_type)
        program.solve(partial.quotas, _STEP_ROUNDS if partial.quotas.any() else 0, np.flatnonzero(partial.quotas))
        return partial._replace(program=program)


def _most_used(program: PatternProgram) -> Iterator[Ints]:
    """Sets of patterns: all the whole nodes of the solution, and then single ones."""
    whole = np.floor(program.uses + 1e-6).astype(np.int64)
    if whole.sum() > 1:
        yield np.repeat(program.patterns, whole.clip(min=0), axis=0)
    for each in np.argsort(-program.uses, kind="stable")[:_SINGLES].tolist():
        if program.uses[each] > 1e-6:
            yield program.patterns[[each]]


def _taking(partial: _Partial, patterns: Ints) -> _Partial | None:
    """Adds a node for each pattern, with those of its pods that are left. None if that breaks a quota or limit."""
    taken, rest, quotas = list(partial.taken), partial.rest, partial.quotas.copy()
    for pattern in patterns:
        node_type, pods = pattern[0], np.minimum(pattern[1:], rest.counts)
        if not (quotas[node_type] and rest.within_limits(rest.types.limits)[node_type]):
            return None
        if pods.any():
            rest = rest.remainder(rest.counts - pods, rest.types.limits - rest.types.uses[:, node_type])
            quotas[node_type] -= 1
            taken.append(np.append(node_type, pods))
    return _Partial(taken, rest, quotas, None)
