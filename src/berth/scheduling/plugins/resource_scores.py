"""The scores of NodeResourcesFit and NodeResourcesBalancedAllocation, for any strategy and resources."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from berth.cluster.index.arrays import Floats, Ints, Rows, Scores
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.index.node_table import NodeTable
from berth.cluster.profile_config import ProfileConfig
from berth.cluster.scheduler_config import SchedulerConfig, Scoring
from berth.kube.objects.scheduler_configuration import ResourceWeight, ShapePoint
from berth.kube.objects.shape import Shape
from berth.scheduling.normalize import shape_table

_CPU_AND_MEMORY = ("cpu", 1), ("memory", 1)
_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")  # any other counts only if the pod asks for it
_LARGEST = 2**55  # leaves room to add two amounts and multiply by 100

Weights = tuple[tuple[str, int], ...]


class ResourceScorer(NamedTuple):
    """All that a profile and a version say about the two scores."""

    strategy: str
    fit_resources: Weights
    shape: tuple[ShapePoint, ...]
    balanced_resources: Weights
    counts_sidecars: bool  # from 1.32, NodeResourcesFit adds up the sidecars and containers of a node's pods
    skips_best_effort: bool  # from 1.33, a pod that requests nothing gets no score for balance
    scores_change: bool  # from 1.36, the score is for how the pod changes a node's balance

    @classmethod
    def of(cls, config: SchedulerConfig, profile: ProfileConfig) -> "ResourceScorer":
        strategy, version = profile.fit.scoring_strategy, config.kubernetes_version
        return cls(
            "MostAllocated" if config.scoring is Scoring.PACK else strategy.type,
            _weights(strategy.resources),
            strategy.requested_to_capacity_ratio.shape,
            _weights(profile.balance.resources),
            version >= (1, 32),
            version >= (1, 33),
            version >= (1, 36),
        )

    @property
    def is_usual(self) -> bool:
        """Whether it scores by the share of CPU and memory in use, at equal weights."""
        is_equal = self.fit_resources == self.balanced_resources == _CPU_AND_MEMORY
        return is_equal and self.strategy != "RequestedToCapacityRatio"


def _weights(resources: tuple[ResourceWeight, ...]) -> Weights:
    return tuple((each.name, each.weight or 1) for each in resources) or _CPU_AND_MEMORY


Asked = tuple[int, ...]


class Method(NamedTuple):
    """One way to work out both scores. `asked` gives all that they read of a pod, so it can be a cache key."""

    asked: Callable[[Shape], Asked]
    scores: Callable[[NodeTable, Rows, Asked], tuple[Scores, Scores | int]]
    key: Hashable


@lru_cache(maxsize=256)
def method_for(config: SchedulerConfig, profile: ProfileConfig) -> Method:
    scorer = ResourceScorer.of(config, profile)
    if scorer.is_usual:
        return Method(_asked_of_load, lambda *given: _from_load(scorer, *given), repr(scorer))
    return Method(lambda shape: _asked(scorer, shape), lambda *given: _general(scorer, *given), repr(scorer))


def _asked_of_load(shape: Shape) -> Asked:
    """What the pod adds to the first four rows of `Columns.load`."""
    cpu, memory = shape.scored_incoming
    return -100 * cpu, -100 * memory, shape.requests.get("cpu", 0), shape.requests.get("memory", 0)


@lru_cache(maxsize=1024)
def _as_column(asked: Asked) -> Floats:
    return np.array(asked, dtype=np.float64)[:, None]


def _from_load(scorer: ResourceScorer, nodes: NodeTable, rows: Rows, asked: Asked) -> tuple[Scores, Scores | int]:
    """The quick way, for CPU and memory at equal weights."""
    load = nodes.columns.load if isinstance(rows, slice) else nodes.columns.load.take(rows, axis=1)
    # Floats give the same floors as upstream's integers for any node under 90 TB of memory.
    shares = load[:4] + _as_column(asked)
    if not scorer.counts_sidecars:
        shares[:2] += 100 * _of_sidecars(nodes)[:, rows]
    shares /= load[4:8]
    spare = np.maximum(shares[:2], 0.0)
    percent = (100.0 - np.ceil(spare)) * (load[4:6] > 1.0) if scorer.strategy == "MostAllocated" else np.floor(spare)
    fit = ((percent[0] + percent[1]) * load[8]).astype(np.int16)
    if not (asked[2] or asked[3]) and scorer.skips_best_effort:
        return fit, 0
    balance = _balance_of_two(shares[2:], load[9])
    if scorer.scores_change:
        return fit, _change(_balance_of_two(load[2:4] / load[6:8], load[9]), balance)
    return fit, balance


def _of_sidecars(nodes: NodeTable) -> Floats:
    """For CPU and memory, by node, the sum of `Shape.scored_for_sidecars`."""

    def of_node(info: NodeInfo) -> tuple[int, int]:
        amounts = [pod.shape.scored_for_sidecars for pod in info.pods.values()]
        return sum([cpu for cpu, _ in amounts]), sum([memory for _, memory in amounts])

    def compute(changed: Rows) -> Floats:
        table = np.zeros((2, nodes.size if isinstance(changed, slice) else len(changed)))
        for column, info in enumerate(nodes.each(changed)):
            table[:, column] = of_node(info)
        return table

    return nodes.derived(_of_sidecars, compute)


def _balance_of_two(shares: Floats, half: Floats) -> Scores:
    used = np.minimum(shares, 1.0)
    balance: Scores = ((1.0 - np.abs(used[0] - used[1]) * half) * 100.0).astype(np.int16)
    return balance


def _change(before: Scores, after: Scores) -> Scores:
    """75 where the balance stays as it is."""
    change: Scores = (after - before + 150) >> 1
    return change


def _asked(scorer: ResourceScorer, shape: Shape) -> Asked:
    """The pod's request for each of NodeResourcesFit's resources, and then for each of BalancedAllocation's."""
    actual = shape.requests | {"pods": 0}
    non_zero = actual | dict(zip(("cpu", "memory"), shape.scored_incoming, strict=True))
    sides = (non_zero, scorer.fit_resources), (actual, scorer.balanced_resources)
    return tuple(min(requests.get(name, 0), _LARGEST) for requests, resources in sides for name, _ in resources)


def _general(scorer: ResourceScorer, nodes: NodeTable, rows: Rows, asked: Asked) -> tuple[Scores, Scores | int]:
    for_fit, for_balance = asked[: len(scorer.fit_resources)], asked[len(scorer.fit_resources) :]
    allocatable, _, requested = _amounts(nodes, rows, scorer.fit_resources, for_fit, non_zero=True)
    for row, (name, _) in enumerate(() if scorer.counts_sidecars else scorer.fit_resources):
        if name in ("cpu", "memory"):
            requested[row] -= _of_sidecars(nodes)[int(name == "memory"), rows].clip(max=_LARGEST).astype(np.int64)
    fit = _fit(scorer, allocatable, requested)
    if scorer.skips_best_effort and not any(for_balance):
        return fit, 0
    allocatable, before, after = _amounts(nodes, rows, scorer.balanced_resources, for_balance, non_zero=False)
    balance = _balance(allocatable, after)
    return fit, _change(_balance(allocatable, before), balance) if scorer.scores_change else balance


def _amounts(nodes: NodeTable, rows: Rows, resources: Weights, asked: Asked, non_zero: bool) -> tuple[Ints, Ints, Ints]:
    """By resource and node: allocatable (0 where it does not count), and requested without and with the pod."""
    names = [name for name, _ in resources]

    def compute(changed: Rows) -> Ints:
        table = np.zeros((2 * len(names), nodes.size if isinstance(changed, slice) else len(changed)), dtype=np.int64)
        for column, info in enumerate(nodes.each(changed)):
            used = info.requested | ({"cpu": info.scored_cpu, "memory": info.scored_memory} if non_zero else {})
            table[:, column] = [min(side.get(name, 0), _LARGEST) for side in (info.allocatable, used) for name in names]
        return table

    allocatable, requested = np.split(nodes.derived((_amounts, resources, non_zero), compute)[:, rows], 2)
    counts = np.array([amount > 0 or name in _ALWAYS_SCORED for name, amount in zip(names, asked, strict=True)])
    return allocatable * counts[:, None], requested, requested + np.array(asked)[:, None]


def _fit(scorer: ResourceScorer, allocatable: Ints, requested: Ints) -> Scores:
    used, divisor = np.minimum(requested, allocatable), np.maximum(allocatable, 1)
    percent = (allocatable - used if scorer.strategy == "LeastAllocated" else used) * 100 // divisor
    weights = np.array([weight for _, weight in scorer.fit_resources])[:, None] * (allocatable > 0)
    is_shaped = scorer.strategy == "RequestedToCapacityRatio"
    if is_shaped:
        percent = shape_table(scorer.shape)[percent]
        weights = weights * (percent > 0)
    total, weight = (percent * weights).sum(axis=0), np.maximum(weights.sum(axis=0), 1)
    mean: Scores = ((2 * total + weight) // (2 * weight) if is_shaped else total // weight).astype(np.int16)
    return mean


def _balance(allocatable: Ints, requested: Ints) -> Scores:
    """From the standard deviation of the shares in use. Its steps are upstream's, so that floats round alike."""
    counts = allocatable > 0
    number = np.maximum(counts.sum(axis=0), 1)
    shares = np.minimum(requested / np.maximum(allocatable, 1), 1.0) * counts
    deviation = np.sqrt((((shares - shares.sum(axis=0) / number) * counts) ** 2).sum(axis=0) / number)
    of_two = (shares.max(axis=0) - np.where(counts, shares, 1.0).min(axis=0)) / 2
    balance: Scores = ((1.0 - np.where(number == 2, of_two, deviation)) * 100.0).astype(np.int16)
    return balance
