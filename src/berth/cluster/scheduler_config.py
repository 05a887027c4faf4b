"""How the cluster's scheduler is configured, as plain data. `berth.scheduling` builds a profile from it."""

from enum import StrEnum

from msgspec import Struct


class Scoring(StrEnum):
    """The scoring strategy of NodeResourcesFit."""

    SPREAD = "spread"  # kube-scheduler's LeastAllocated
    PACK = "pack"  # its MostAllocated


class SchedulerConfig(Struct, frozen=True, cache_hash=True):
    """The defaults are kube-scheduler's default profile."""

    scoring: Scoring = Scoring.SPREAD
    kubernetes_version: tuple[int, int] = (1, 34)
    plugins: tuple[tuple[str, int], ...] | None = None  # names and score weights, in filter order; None is the default
