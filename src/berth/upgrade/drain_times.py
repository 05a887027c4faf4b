"""Estimates how long each drain takes and how hard it is, so that the long and the hard ones can start early."""

from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from berth.cluster.index.arrays import Floats, NodeBits, as_bits
from berth.cluster.owners import workload_of
from berth.cluster.state import Cluster
from berth.disruption.availability import spare_without_budget
from berth.disruption.drain_facts import DrainFacts, facts_of
from berth.disruption.drain_simulator import DrainSimulator, PodsToEvict
from berth.disruption.policy import must_leave
from berth.disruption.ready_times import ReadyTimes
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import Scalable
from berth.upgrade.destinations import possible_destinations
from berth.upgrade.pools import Pool
from berth.upgrade.settings import Times

_FEW_NODES = 2
_SLOW_SHARE = 0.5  # of the time that an empty node takes
_OPERATOR, _WORKLOAD = "operator:", "workload:"  # no budget's key has a colon

Limit = str
"""What drains must take turns at: a budget by its key, a workload with none, or an operator's exclusive instance."""


class RoomAtRisk(IntEnum):
    """Whether a node has a pod with so few destinations that pods which could run anywhere may leave it no room."""

    NO = 0
    LATER = 1
    NOW = 2  # one of the destinations has been emptied, and evicted pods are steered to it


class DrainTime(NamedTuple):
    """What one node's drain needs."""

    seconds: float  # the least for which it holds a slot
    limits: Floats  # a row for each: its number, the disruptions that the node needs, and their seconds in all
    largest_with_volume: Pod | None


class _Eviction(NamedTuple):
    limits: tuple[int, ...]  # their numbers
    stopping: int
    recovery: int  # the seconds until the replacement is ready


class DrainTimes:
    """Each node's estimate, kept until its pods change."""

    def __init__(self, simulator: DrainSimulator, times: Times, pools: Mapping[str, Pool]) -> None:
        """`pools` has each node's pool."""
        self.simulator, self.times, self.pools = simulator, times, pools
        self._slow_above = times.node * _SLOW_SHARE
        self._spare: dict[Limit, int] = {}  # by workload
        self._numbers: dict[Limit, int] = {}
        self.limits: list[Limit] = []  # by number
        self._ready = ReadyTimes(simulator.cluster, times.ready)
        self._of_replicas = WeakKeyDictionary[DrainFacts, _Eviction]()
        self._known: dict[str, tuple[PodsToEvict, DrainTime]] = {}
        self._few_destinations: dict[str, set[str]] = {}  # by pod; empty if it has many
        self._destinations: dict[str, NodeBits] = {}  # by pod

    def of(self, node: str) -> DrainTime:
        to_evict, known = self.simulator.to_evict(node), self._known.get(node)
        if known is None or known[0] is not to_evict:
            known = self._known[node] = to_evict, self._estimate(to_evict)
        return known[1]

    def at_once(self, limit: Limit) -> int:
        """The disruptions that the limit allows while all of its pods are ready, and at least one."""
        if limit.startswith(_OPERATOR):
            return 1
        if limit.startswith(_WORKLOAD):
            return self._spare[limit]
        status = self.simulator.pdbs.status(limit)
        return max(status.expected - status.desired, 1)

    def room_at_risk(self, node: str, outdated: set[str]) -> RoomAtRisk:
        """Judged by the node's largest pod with a volume."""
        if (pod := self.of(node).largest_with_volume) is None:
            return RoomAtRisk.NO
        if (few := self._few_destinations.get(pod.key)) is None:
            nodes = self.simulator.cluster.nodes
            others = possible_destinations(self.simulator.cluster, pod) & ~nodes.named(node)
            rows = np.flatnonzero(others).tolist() if np.count_nonzero(others) <= _FEW_NODES else ()
            few = self._few_destinations[pod.key] = {nodes.at(row).name for row in rows}
        return RoomAtRisk.NO if not few else RoomAtRisk.LATER if few <= outdated else RoomAtRisk.NOW

    def stopping(self, node: str) -> int:
        """The longest grace period of the node's pods."""
        return self.simulator.to_evict(node).grace_seconds

    def is_slow(self, pod: Pod) -> bool:
        """Whether the pod's grace period adds much to its node's time."""
        return pod.shape.grace_seconds > self._slow_above

    def slow_pods(self, node: str) -> list[Pod]:
        to_evict = self.simulator.to_evict(node)
        return self.slow_pods_among(to_evict.pods) if to_evict.grace_seconds > self._slow_above else []

    def slow_pods_among(self, pods: list[Pod]) -> list[Pod]:
        """Those that a drain would move to another node, slowest first."""
        cluster, least = self.simulator.cluster, self._slow_above
        slow = (pod for pod in pods if pod.shape.grace_seconds > least and must_leave(cluster, pod))
        return sorted(filter(self.destinations, slow), key=lambda pod: -pod.shape.grace_seconds)

    def recovery(self, pod: Pod) -> int:
        """The seconds from the eviction of a pod that has not been moved until its replacement is ready."""
        return self._eviction(pod, facts_of(self.simulator.cluster, pod)).recovery

    def destinations(self, pod: Pod) -> NodeBits:
        """The nodes that could take the pod's replacement if they were empty, as first found. None, if only its own."""
        if (known := self._destinations.get(pod.key)) is None:
            cluster = self.simulator.cluster
            possible, own = possible_destinations(cluster, pod), cluster.nodes.named(pod.node_name)
            known = self._destinations[pod.key] = as_bits(possible) if (possible & ~own).any() else 0
        return known

    def _estimate(self, to_evict: PodsToEvict) -> DrainTime:
        simulator, recoveries, graces = self.simulator, defaultdict[int, list[int]](list), []
        for pod in to_evict.pods:
            facts = facts_of(simulator.cluster, pod)
            if pod.volumes or facts.is_bare or (known := self._of_replicas.get(facts)) is None:
                known = self._of_replicas[facts] = self._eviction(pod, facts)
            graces.append(known.stopping)
            for limit in known.limits if pod.ready else ():
                recoveries[limit].append(known.recovery)
        stopping, shortest = to_evict.grace_seconds, min(graces, default=0)
        rows: list[tuple[int, int, float]] = [(limit, len(each), sum(each)) for limit, each in recoveries.items()]
        in_turns = ((self.limits[limit], each) for limit, each in recoveries.items() if len(each) > 1)
        waiting = max(((len(each) - 1) // self.at_once(limit) * each[0] for limit, each in in_turns), default=0)
        instances = sorted(simulator.operators.exclusive_instances(to_evict.of_operators))
        rows += [(self._number(_OPERATOR + instance), 1, stopping + self.times.node) for instance in instances]
        limits = np.array(rows, np.float64).reshape(-1, 3)
        with_volumes = (pod for pod in to_evict.pods if pod.volumes)
        largest = max(with_volumes, key=lambda pod: (pod.shape.scored_cpu, pod.shape.scored_memory), default=None)
        return DrainTime(self.times.node + max(stopping, waiting + shortest), limits, largest)

    def _number(self, limit: Limit) -> int:
        if (number := self._numbers.get(limit)) is None:
            number = self._numbers[limit] = len(self.limits)
            self.limits.append(limit)
        return number

    def _workload_limit(self, pod: Pod) -> tuple[Limit, ...]:
        if not isinstance(workload := workload_of(self.simulator.cluster, pod), Scalable):
            return ()
        self._spare[limit := _WORKLOAD + workload.ref] = spare_without_budget(workload.spec.replicas)
        return (limit,)

    def _eviction(self, pod: Pod, facts: DrainFacts) -> _Eviction:
        moving = self.times.volume_move if moves_disks(self.simulator.cluster, pod) else 0
        recovery = max(
            round((pod.shape.grace_seconds if facts.keeps_its_name else 0) + moving + self._ready.of(pod)), 1
        )
        return _Eviction(
            tuple(map(self._number, facts.budgets or self._workload_limit(pod))), pod.shape.grace_seconds, recovery
        )


def moves_disks(cluster: Cluster, pod: Pod) -> bool:
    """Whether the pod has a CSI volume, which takes time to attach to another node."""
    return bool(pod.volumes) and any(volume.driver for volume in cluster.slots.volumes_of(pod))
