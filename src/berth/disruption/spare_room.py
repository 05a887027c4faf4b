"""Proves by counting that moving pods will each find a node, wherever the others go, without placing any of them.

A pod has a number of nodes that suit it and have room to spare. The other pods can take such a node from it only by
using up that room, by using up attach slots, or by anti-affinity. If they cannot do that to all of them, it fits.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from berth.cluster.admission.workloads.replacement import is_replaced
from berth.cluster.index.arrays import Mask, NodeBits, as_bits
from berth.cluster.index.sparse_counter import SparseCounter
from berth.cluster.replica_runs import are_replicas
from berth.cluster.state import Cluster
from berth.disruption.pod_needs import NO_STORAGE, Storage, able_to_attach, avoided_by, needs_engine, own_storage
from berth.disruption.suitable_nodes import SuitableNodes
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape

_SPARE_SLOTS = 4  # attach slots that a node must have free to count for a pod with volumes
_MOST_DOMAINS = 16  # each domain of a spread constraint is counted by itself


class _Need(NamedTuple):
    """How, besides through their requests, other pods can take nodes from a pod."""

    slots: int  # the attach slots that it needs
    keeps_apart: bool  # anti-affinity is between it and some other pods


class _Choices(NamedTuple):
    need: _Need
    nodes: int  # how many it can choose from; with a spread constraint, in the domain that has fewest


@dataclass
class Moving:
    """Sums up the pods that are to leave their nodes."""

    pods: int = 0
    requests: dict[str, int] = field(default_factory=dict)
    largest: dict[str, int] = field(default_factory=dict)
    volumes: int = 0
    keeping_apart: int = 0
    closed: int = 0  # nodes that were counted as open, and take no pods any more
    fewest: dict[_Need, int] = field(default_factory=dict)  # choices

    def copy(self) -> "Moving":
        return replace(self, requests=dict(self.requests), largest=dict(self.largest), fewest=dict(self.fewest))


class SpareRoom:
    """Judges one state of the cluster. Make a new one after each change to it."""

    def __init__(self, cluster: Cluster, suitable: SuitableNodes, open_nodes: Mask) -> None:
        suitable.refresh()
        self._cluster, self._suitable, self._nodes = cluster, suitable, cluster.nodes
        self._open = open_nodes & self._nodes.present
        self._open_bits = as_bits(self._open)
        self._spare: dict[str, tuple[int, NodeBits]] = {}  # by resource: an amount, and the nodes with that much free
        self._with_slots: dict[str, NodeBits] = {}  # by CSI driver
        self._domains: dict[str, list[NodeBits]] = {}  # by topology key
        self._holding: dict[SparseCounter, NodeBits] = {}
        self._last_replica: dict[tuple[Shape, Storage], tuple[Pod, _Choices | None]] = {}

    def with_pods(self, moving: Moving, pods: list[Pod], closing: int = 0) -> Moving | None:
        """`moving` with these bound pods too, and so many more nodes closed. None unless all are then sure to fit."""
        if self._cluster.nominees or not self._open_bits:
            return None
        pods = [pod for pod in pods if not pod.terminating or is_replaced(self._cluster, pod)]
        moving = moving.copy()
        moving.closed += closing
        moving.pods += len(pods)
        requests, largest = moving.requests, moving.largest
        for pod in pods:
            moving.volumes += len(pod.volumes)
            for resource, amount in pod.shape.requests.items():
                requests[resource] = requests.get(resource, 0) + amount
                if amount > largest.get(resource, 0):
                    largest[resource] = amount
        if (filled := self._nodes_filled(moving)) is None:
            return None

        def suffice(need: _Need, nodes: int) -> bool:
            out_of_slots = moving.volumes // (_SPARE_SLOTS - need.slots + 1) if need.slots else 0
            taken = filled + out_of_slots + (moving.keeping_apart if need.keeps_apart else 0)
            return nodes > moving.closed + min(taken, moving.pods)

        for pod in pods:
            if (choices := self._choices(pod, afresh=False)) and not suffice(*choices):
                choices = self._choices(pod, afresh=True)
            if choices and suffice(*choices):
                moving.fewest[choices.need] = min(choices.nodes, moving.fewest.get(choices.need, choices.nodes))
                moving.keeping_apart += choices.need.keeps_apart
            elif is_replaced(self._cluster, pod):  # or else the pod is only deleted
                return None
        return moving if all(suffice(*each) for each in moving.fewest.items()) else None

    def nodes_in_doubt(self, moving: Moving, runs: Iterable[list[Pod]]) -> set[str]:
        """The nodes whose pods may not fit elsewhere beside `moving`, if that node alone closed.

        `runs` are the cluster's `eviction_runs`. It is much quicker than `with_pods` for each node, and leaves more
        doubt, since it assumes that every pod uses up a whole node.
        """
        infos, taken = self._nodes.infos, moving.closed + 1 + moving.pods
        fewest = min(moving.fewest.values(), default=self._nodes.size)
        most_pods = max(len(info.pods) for info in infos.values())
        doubted = {name for name, info in infos.items() if fewest - taken <= len(info.pods)}
        for run in runs:
            fits = all(amount <= self._spare_of(name)[0] for name, amount in run[0].shape.requests.items())
            for pods in ([pod] for pod in run) if run[0].volumes else [run]:
                choices = self._choices(pods[0], afresh=False) if fits else None
                if (left := (choices.nodes if choices else 0) - taken) <= most_pods:
                    doubted.update(pod.node_name for pod in pods if left <= len(infos[pod.node_name].pods))
        return doubted

    def _nodes_filled(self, moving: Moving) -> int | None:
        """The most nodes on which the pods could leave too little for the largest of them. None if any node."""
        filled = 0
        for resource, total in moving.requests.items():
            if (slack := self._spare_of(resource)[0] - moving.largest[resource]) < 0:
                return None
            filled += total // (slack + 1)
        return filled

    def _spare_of(self, resource: str) -> tuple[int, NodeBits]:
        """The amount is what two thirds of the open nodes have free."""
        if resource not in self._spare:
            free = self._nodes.columns.free(resource)
            third = np.count_nonzero(self._open) // 3
            amount = int(np.partition(free[self._open], third)[third])
            self._spare[resource] = amount, as_bits(free >= amount)
        return self._spare[resource]

    def _choices(self, pod: Pod, afresh: bool) -> _Choices | None:
        """None for a pod with a rule that counting cannot settle."""
        if pod.own_claims or pod.pinned_to or pod.refusal:
            return None
        if (storage := self._storage(pod) if pod.volumes else NO_STORAGE) is None:
            return None
        known = None if afresh else self._last_replica.get((pod.shape, storage))
        if known is None or not are_replicas(known[0], pod):
            known = self._last_replica[pod.shape, storage] = pod, self._count_choices(pod, storage, afresh)
        return known[1]

    def _count_choices(self, pod: Pod, storage: Storage, afresh: bool) -> _Choices | None:
        if needs_engine(self._cluster, pod):
            return None
        shape, nodes = self._cluster.as_filtered(pod), self._open_bits
        for driver in filter(None, storage.drivers):
            if driver not in self._with_slots:
                self._with_slots[driver] = as_bits(able_to_attach(self._nodes, driver, _SPARE_SLOTS))
            nodes &= self._with_slots[driver]
        for resource in shape.requests:
            nodes &= self._spare[resource][1]
        if (avoided := avoided_by(self._cluster, self._nodes, pod)) is None:
            return None
        for others in avoided:
            if others not in self._holding:
                self._holding[others] = as_bits(self._nodes.mask_of(others.rows))
            nodes &= ~self._holding[others]
        need = _Need(len(pod.volumes), bool(avoided))
        nodes &= self._suitable.of(pod, storage.reach, afresh)
        constraints = shape.spec.topology_spread_constraints
        if not (hard := constraints and [each for each in constraints if each.when_unsatisfiable == "DoNotSchedule"]):
            return _Choices(need, nodes.bit_count())
        # The domain with the fewest matching pods always passes, but that could come to be any of them.
        if len(hard) > 1 or hard[0].min_domains > 1 or hard[0].max_skew < 1:
            return None
        fewest = min(((nodes & domain).bit_count() for domain in self._domains_of(hard[0].topology_key)), default=0)
        return _Choices(need, fewest)

    def _domains_of(self, key: str) -> list[NodeBits]:
        if key not in self._domains:
            codes = self._nodes.label(key).codes
            (found,) = np.bincount(codes).nonzero()
            self._domains[key] = (
                [as_bits(codes == code) for code in found if code] if len(found) <= _MOST_DOMAINS else []
            )
        return self._domains[key]

    def _storage(self, pod: Pod) -> Storage | None:
        is_awaited = self._pending_claims and not self._pending_claims.isdisjoint(pod.claim_keys)
        if is_awaited or len(pod.volumes) > _SPARE_SLOTS:
            return None
        return own_storage(self._cluster, pod, self._nodes.infos[pod.node_name].row)

    @cached_property
    def _pending_claims(self) -> set[str]:
        return {key for pod in self._cluster.pending.values() if pod.volumes for key in pod.claim_keys}
