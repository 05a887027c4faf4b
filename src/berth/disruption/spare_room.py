"""Proves by counting that moving pods will each find a node, wherever the others go, without placing any of them.

A pod has a number of nodes that suit it and have room to spare. The other pods can take such a node from it only by
using up that room, by using up attach slots, or by anti-affinity. If they cannot do that to all of them, it fits.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from berth.cluster.admission.workloads.replacement import is_replaced
from berth.cluster.index.arrays import Mask, NodeBits, as_bits
from berth.cluster.index.sparse_counter import SparseCounter
from berth.cluster.replica_runs import are_replicas
from berth.cluster.state import Cluster
from berth.disruption.reach import bound_volumes, is_per_node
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
        self._last_replica: dict[Shape, tuple[Pod, _Choices | None]] = {}  # of those with no volumes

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
        if pod.volumes or pod.own_claims or pod.pinned_to or pod.refusal:
            return self._count_choices(pod, afresh)
        known = None if afresh else self._last_replica.get(pod.shape)
        if known is None or not are_replicas(known[0], pod):
            known = self._last_replica[pod.shape] = pod, self._count_choices(pod, afresh)
        return known[1]

    def _count_choices(self, pod: Pod, afresh: bool) -> _Choices | None:
        shape = self._cluster.as_filtered(pod)
        has_devices = pod.own_claims or shape.spec.resource_claims or shape.extended_resources
        if has_devices or shape.host_ports or shape.pod_group or pod.pinned_to or pod.refusal:
            return None
        nodes, slots = self._open_bits, len(pod.volumes)
        reach: Hashable = None
        if slots:
            if slots > _SPARE_SLOTS or not (found := self._own_storage(pod)):
                return None
            reach, with_slots = found
            nodes &= with_slots
        for resource in shape.requests:
            nodes &= self._spare[resource][1]
        if (avoided := self._avoided_by(pod)) is None:
            return None
        for others in avoided:
            if others not in self._holding:
                self._holding[others] = as_bits(self._nodes.mask_of(others.rows))
            nodes &= ~self._holding[others]
        need = _Need(slots, bool(avoided))
        nodes &= self._suitable.of(pod, reach, afresh)
        constraints = shape.spec.topology_spread_constraints
        if not (hard := constraints and [each for each in constraints if each.when_unsatisfiable == "DoNotSchedule"]):
            return _Choices(need, nodes.bit_count())
        # The domain with the fewest matching pods always passes, but that could come to be any of them.
        if len(hard) > 1 or hard[0].min_domains > 1 or hard[0].max_skew < 1:
            return None
        fewest = min(((nodes & domain).bit_count() for domain in self._domains_of(hard[0].topology_key)), default=0)
        return _Choices(need, fewest)

    def _avoided_by(self, pod: Pod) -> list[SparseCounter] | None:
        """The pods that it must not share a node with. None if it has affinity, or must avoid more than their nodes."""
        occupancy = self._cluster.occupancy
        against = occupancy.terms_selecting(pod)
        if not (against or pod.shape.terms):
            return []
        terms = [(term, owners) for term, owners in against if term.forbids]
        for term in pod.shape.terms:
            if not term.weight:
                if term.attracts or term.query.namespace_selector is not None:
                    return None
                terms.append((term, occupancy.matching_pods(term.query)))
        by_node = all(is_per_node(self._nodes, term.topology_key) for term, _ in terms)
        return [pods for _, pods in terms] if by_node else None

    def _domains_of(self, key: str) -> list[NodeBits]:
        if key not in self._domains:
            codes = self._nodes.label(key).codes
            (found,) = np.bincount(codes).nonzero()
            self._domains[key] = (
                [as_bits(codes == code) for code in found if code] if len(found) <= _MOST_DOMAINS else []
            )
        return self._domains[key]

    def _own_storage(self, pod: Pod) -> tuple[Hashable, NodeBits] | None:
        """What limits the reach of the pod's volumes, and the nodes that could attach them.

        None unless each is bound, and no other pod could hold the pod to a node by using it.
        """
        if (found := bound_volumes(self._cluster, pod)) is None:
            return None
        nodes = -1
        for claim, volume, has_one_user in found:
            is_shared = all("ReadWriteMany" in each.access_modes for each in (claim.spec, volume.spec))
            if claim.key in self._pending_claims or not (is_shared or has_one_user):
                return None
            nodes &= self._able_to_attach(volume.id.driver) if volume.id.driver else -1
        return tuple(each.reach for each in found), nodes

    @cached_property
    def _pending_claims(self) -> set[str]:
        return {key for pod in self._cluster.pending.values() if pod.volumes for key in pod.claim_keys}

    def _able_to_attach(self, name: str) -> NodeBits:
        if name not in self._with_slots:
            driver = self._nodes.columns.driver(name)
            troubled = self._nodes.mask_of([*driver.unready_on, *driver.refusing_on])
            self._with_slots[name] = as_bits(driver.listed & (driver.free >= _SPARE_SLOTS) & ~troubled)
        return self._with_slots[name]
