"""Axes with round ticks. Positions are percentages, so that a chart fills any width and its text keeps its size."""

import math
from collections.abc import Callable, Iterable
from itertools import chain, count
from typing import NamedTuple

from berth.kube.duration import format_duration

_MOST_TICKS = 8
_ROUND_SECONDS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


class Axis(NamedTuple):
    end: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        return round(100 * value / self.end, 2)


def time_axis(seconds: float) -> Axis:
    days = (86400 * step for step in _round_numbers())
    return _axis(seconds, chain(_ROUND_SECONDS, days), format_duration)


def count_axis(most: int) -> Axis:
    return _axis(most, _round_numbers(), "{:,}".format)


def _round_numbers() -> Iterable[int]:
    return (digit * 10**power for power in count() for digit in (1, 2, 5))


def _axis(most: float, steps: Iterable[int], label: Callable[[int], str]) -> Axis:
    step = next(step for step in steps if step * _MOST_TICKS >= most)
    ticks = max(math.ceil(most / step), 1)
    return Axis(step * ticks, [(round(100 * tick / ticks, 2), label(step * tick)) for tick in range(ticks + 1)])
