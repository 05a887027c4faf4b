"""Moves the commonest pods of a large scale-down without running the engine's filters for each.

Replicas share the nodes that suit them, and a rank for each of those. A pod takes the best by the rough choice of
`scheduling/rough.py`, after a check of what other moves can change: requests, attach slots, anti-affinity and spread.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.index.arrays import Floats, Mask, NodeBits, as_mask
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.index.node_table import NodeTable
from berth.cluster.state import Cluster
from berth.disruption.pod_needs import NO_STORAGE, able_to_attach, avoided_by, needs_engine, own_storage
from berth.disruption.suitable_nodes import SuitableNodes
from berth.kube.objects.pod import Pod
from berth.scheduling import rough
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.node_rules import NodeRules, rules_of
from berth.scheduling.plugins.pod_topology_spread.layout import Layout, honour_taints
from berth.scheduling.plugins.pod_topology_spread.plugin import hard_layouts, rejected_after_leaving

_BARRED = -np.inf
_TRIES = 8  # to find a node with no replica of the pod


class _Ranking(NamedTuple):
    """Equal for pods that the same nodes suit, and that prefer the same ones."""

    suitable: NodeBits
    rules: NodeRules


@dataclass(slots=True)
class _Replicas:
    replacement: Pod  # of one of them
    rules: NodeRules
    requests: dict[str, int]
    keeps_apart: bool  # anti-affinity is between them and some pods
    spread: list[tuple[CycleState, Layout]]
    rankings: dict[Hashable, _Ranking] = field(default_factory=dict)  # by the reach of a pod's volumes


class QuickMoves:
    """Make it inside the what-if in which it is used. From then on no pod or node may be added, nor a label changed."""

    def __init__(self, cluster: Cluster, runs: Iterable[list[Pod]]) -> None:
        """`runs` are `replaced_runs`. Only their pods are moved."""
        self._cluster, self._suitable = cluster, SuitableNodes(cluster)
        self._suitable.refresh()
        self._replicas: dict[str, _Replicas] = {}  # by pod
        for run in () if cluster.nominees else runs:
            if replicas := self._read(run[0]):
                self._replicas |= dict.fromkeys([pod.key for pod in run], replicas)
        self._points: dict[_Ranking, Floats] = {}
        self._open: Mask | None = None
        self._points_if_open: dict[_Ranking, Floats | None] = {}

    def move(self, pod: Pod, open_nodes: Mask) -> str | None:
        """Puts the pod's replacement on one of these nodes, which must leave out its own, and returns that node.

        None if the engine must decide. Pass a new mask whenever other nodes are open.
        """
        cluster, key = self._cluster, pod.key
        if (replicas := self._replicas.get(key)) is None or cluster.get(Pod, key) is not pod:
            return None
        storage = own_storage(cluster, pod) if pod.volumes else NO_STORAGE
        if storage is None or (points := self._points_on(open_nodes, pod, replicas, storage.reach)) is None:
            return None
        nodes, rules = cluster.nodes, replicas.rules
        weight = -rules.resource_weight if rules.packs else rules.resource_weight
        total = points + (nodes.columns.spare if weight == 1 else nodes.columns.spare * weight)
        for driver in filter(None, set(storage.drivers)) if pod.volumes else ():
            total = np.where(able_to_attach(nodes, driver, storage.drivers.count(driver)), total, _BARRED)
        for others in (avoided_by(cluster, pod) or ()) if replicas.keeps_apart else ():
            total[others.rows] = _BARRED
        for state, layout in replicas.spread:
            total = np.where(rejected_after_leaving(state, layout, nodes.infos[pod.node_name].row), _BARRED, total)
        if (best := _best_with_room(nodes, replicas, total)) is None:
            return None
        cluster.upsert(replace(pod, node_name=best.name, phase="Pending", ready=False, started=False))
        return best.name

    def _read(self, pod: Pod) -> _Replicas | None:
        cluster = self._cluster
        if pod.terminating or pod.nominated_node or needs_engine(cluster, pod):
            return None
        if not ((replacement := replacement_for(cluster, pod)) and (rules := rules_of(cluster, replacement.pod))):
            return None
        against = cluster.occupancy.terms_selecting(pod)
        keeps_apart = bool(against or pod.shape.terms)
        if keeps_apart and (avoided_by(cluster, pod) is None or not all(term.forbids for term, _ in against)):
            return None
        shape, spread = cluster.as_filtered(pod), []
        if constraints := shape.spec.topology_spread_constraints:
            if honour_taints(constraints):  # their domains change as nodes are cordoned
                return None
            state = CycleState(cluster, replacement.pod)
            spread = [(state, layout) for layout in hard_layouts(state)]
        return _Replicas(replacement.pod, rules, shape.requests, keeps_apart, spread)

    def _points_on(self, open_nodes: Mask, pod: Pod, replicas: _Replicas, reach: Hashable) -> Floats | None:
        """The nodes' ranks, before their spare room is added. None if so few suit that the scheduler scores all."""
        if (ranking := replicas.rankings.get(reach)) is None:
            ranking = replicas.rankings[reach] = _Ranking(self._suitable.of(pod, reach), replicas.rules)
        if open_nodes is not self._open:
            self._open, self._points_if_open = open_nodes, {}
        if ranking not in self._points_if_open:
            if ranking not in self._points:
                self._points[ranking] = _points_of(CycleState(self._cluster, replicas.replacement), ranking)
            points = np.where(open_nodes, self._points[ranking], _BARRED)
            is_sampled = np.count_nonzero(points > _BARRED) > rough.ALWAYS_SCORED
            self._points_if_open[ranking] = points if is_sampled else None
        return self._points_if_open[ranking]


def _points_of(state: CycleState, ranking: _Ranking) -> Floats:
    """Scores are whole numbers, so a fraction breaks their ties by name."""
    nodes = state.nodes
    points = rough.node_points(state, ranking.rules) - nodes.name_rank / nodes.size
    return np.where(as_mask(ranking.suitable, nodes.size), points, _BARRED)


def _best_with_room(nodes: NodeTable, replicas: _Replicas, total: Floats) -> NodeInfo | None:
    """The best node mostly has room, so all nodes are checked only for a resource that it lacks."""
    tried: list[int] = []
    while total[row := int(total.argmax())] > _BARRED:
        info = nodes.at(row)
        for resource, amount in replicas.requests.items():
            if info.free(resource) < amount:
                total[nodes.columns.free(resource) < amount] = total[row] = _BARRED
                break
        else:
            if replicas.replacement.shape not in info.shapes or row in tried or len(tried) == _TRIES:
                return info
            tried.append(row)
            total[row] -= replicas.rules.beside_replica
    return None
