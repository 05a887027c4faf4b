"""Resource usage before and after a plan, as bars for each node and as totals for the cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from berth.autoscaler.usage import Amount, NodeChange, Usage

_MILLIS, _GIB = 1000, 2**30
_BINS = 10


class Gauge(NamedTuple):
    text: str
    bar: str  # classes that give the widths; empty where there is no limit to measure against
    driver: str = ""


class Total(NamedTuple):
    name: str
    before: str
    after: str
    bins: list[tuple[int, int]]  # nodes before and after, by how full they are
    tallest: int


def node_gauges(change: NodeChange) -> list[list[Gauge]]:
    """The node's bars for CPU, memory, pods and attach slots. Each CSI driver has its own bar."""
    old, new = change.before, change.after
    return [
        [_gauge(old.cpu if old else None, new.cpu if new else None, _MILLIS)],
        [_gauge(old.memory if old else None, new.memory if new else None, _GIB)],
        [_gauge(old.pods if old else None, new.pods if new else None)],
        _slot_gauges(old, new),
    ]


def totals(changes: Sequence[NodeChange]) -> list[Total]:
    measures: list[tuple[str, Callable[[Usage], Iterable[Amount]], int, str]] = [
        ("CPU", lambda usage: [usage.cpu], _MILLIS, "cores"),
        ("Memory", lambda usage: [usage.memory], _GIB, "GiB"),
        ("Attach slots", lambda usage: usage.slots.values(), 1, "slots"),
    ]
    sides = [each.before for each in changes if each.before], [each.after for each in changes if each.after]
    found = []
    for name, read, scale, unit in measures:
        old, new = ([amounts for usage in side if (amounts := _limited(read(usage)))] for side in sides)
        if old or new:
            before, after = _histogram(old), _histogram(new)
            bins = [(before[number], after[number]) for number in range(_BINS)]
            found.append(Total(name, _sum(old, scale, unit), _sum(new, scale, unit), bins, max(map(max, bins))))
    return found


def _slot_gauges(old: Usage | None, new: Usage | None) -> list[Gauge]:
    def slots(usage: Usage | None, driver: str) -> Amount | None:
        return usage.slots.get(driver, Amount(usage.unlisted.get(driver, 0), None)) if usage else None

    sides = [usage for usage in (old, new) if usage]
    drivers = {driver for usage in sides for driver, amount in usage.slots.items() if amount != (0, None)}
    drivers |= {driver for usage in sides for driver in usage.unlisted}
    gauges = []
    for driver in sorted(drivers):
        no_limit = "no limit" if driver in sides[-1].slots else "limit unknown"
        gauges.append(_gauge(slots(old, driver), slots(new, driver), no_limit=no_limit)._replace(driver=driver))
    return gauges


def _gauge(old: Amount | None, new: Amount | None, scale: int = 1, no_limit: str = "") -> Gauge:
    limit = next(amount.limit for amount in (new, old) if amount)
    before, after = old.used if old else 0, new.used if new else 0
    text = _number(after / scale) if before == after else f"{_number(before / scale)} → {_number(after / scale)}"
    if limit is None:
        return Gauge(f"{text}, {no_limit}", "")
    low, high = sorted(min(round(100 * used / max(limit, 1)), 100) for used in (before, after))
    trend = " over" if after > limit else " down" if after < before else ""
    return Gauge(f"{text} of {_number(limit / scale)}", f"bar from{low} to{high}{trend}")


def _limited(amounts: Iterable[Amount]) -> list[tuple[int, int]]:
    return [(used, limit) for used, limit in amounts if limit]


def _histogram(nodes: list[list[tuple[int, int]]]) -> Counter[int]:
    """Counts the nodes in each bin of usage. For attach slots, a node's fullest driver decides its bin."""
    return Counter(min(max(_BINS * used // limit for used, limit in amounts), _BINS - 1) for amounts in nodes)


def _sum(nodes: list[list[tuple[int, int]]], scale: int, unit: str) -> str:
    used, limit = (sum(amount[part] for amounts in nodes for amount in amounts) for part in (0, 1))
    return f"{used / limit:.0%}: {_number(used / scale)} of {_number(limit / scale)} {unit}" if limit else "none"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{round(value, 2):g}"
