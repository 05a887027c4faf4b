"""Ranks evictions by their harm, and bounds a node's from below so that most nodes need no search for victims."""

from collections import Counter
from datetime import timedelta
from itertools import groupby
from typing import NamedTuple

from berth.cluster.index.arrays import Rows
from berth.cluster.index.node_info import NodeInfo
from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.pod import Pod
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.nominees import free_beside_nominees
from berth.scheduling.victims import Eviction

Harm = tuple[int, int, int, int, timedelta, str]


def harm(eviction: Eviction) -> Harm:
    """Sorts candidates as kube-scheduler does: PDB violations, top priority, summed priorities, victims, youngest."""
    first, victims = eviction.victims[0], eviction.victims
    summed = sum(_weight(victim.shape.priority) for victim in victims)
    return eviction.pdb_violations, first.shape.priority, summed, len(victims), _age(first), eviction.node


def _weight(priority: int) -> int:
    """Never negative, so that one more victim is never less harm."""
    return priority + 2**31


def _age(pod: Pod) -> timedelta:
    return END_OF_TIME - (pod.start_time or END_OF_TIME)


class _UpTo(NamedTuple):
    """A node's pods of one priority or less."""

    priority: int
    total: dict[str, int]  # of their requests
    largest: dict[str, int]
    least_age: timedelta  # among those of that very priority


class HarmBounds:
    """Lower bounds for one pod, on the nodes where it lacks only resources."""

    def __init__(self, state: CycleState) -> None:
        self._priority, self._requests = state.shape.priority, state.requests
        self._free = free_beside_nominees(state)
        self._by_row: dict[int, list[_UpTo]] = state.nodes.kept_current(HarmBounds, dict, _forget)

    def on(self, info: NodeInfo) -> Harm | None:
        """At most the harm of the eviction that `VictimSearch` finds on the node. None exactly if it finds none."""
        asked_and_free = zip(self._requests.items(), self._free[:, info.row].tolist(), strict=True)
        if not (lacking := [(name, asked - free) for (name, asked), free in asked_and_free if asked > free]):
            return None
        if info.row not in self._by_row:
            self._by_row[info.row] = _by_priority(info)
        levels = self._by_row[info.row]
        for priority, total, largest, least_age in levels:
            if priority >= self._priority:
                break
            fewest = 1
            for name, amount in lacking:
                if total.get(name, 0) < amount:
                    break
                fewest = max(fewest, -(-amount // largest[name]))
            else:
                summed = _weight(priority) + (fewest - 1) * _weight(levels[0].priority)
                return 0, priority, summed, fewest, least_age, info.name
        return None


def _forget(by_row: dict[int, list[_UpTo]], changed: Rows) -> None:
    if isinstance(changed, slice):
        by_row.clear()
    else:
        for row in changed.tolist():
            by_row.pop(row, None)


def _by_priority(info: NodeInfo) -> list[_UpTo]:
    total: Counter[str] = Counter()
    largest: dict[str, int] = {}
    levels = []
    for priority, group in groupby(sorted(info.pods.values(), key=_priority), key=_priority):
        pods = list(group)
        for shape, copies in Counter(pod.shape for pod in pods).items():
            for name, amount in shape.requests.items():
                total[name] += copies * amount
                largest[name] = max(largest.get(name, 0), amount)
        levels.append(_UpTo(priority, dict(total), dict(largest), min(map(_age, pods))))
    return levels


def _priority(pod: Pod) -> int:
    return pod.shape.priority
