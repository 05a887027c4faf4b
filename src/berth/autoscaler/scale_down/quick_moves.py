"""Moves the commonest pods of a large scale-down without running the engine's filters for each.

Replicas share the nodes that suit them, and a rank for each of those. A pod takes the best by the rough choice of
`scheduling/rough.py`, after a check of what other moves can change: requests, attach slots, anti-affinity and spread.
The arrays of points list the nodes by name and not by row, so that the first of the highest is the one to take.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.index.arrays import Mask, NodeBits, Scores, as_mask
from berth.cluster.index.columns import ALL_SPARE, spare_share
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.state import Cluster
from berth.disruption.placeholders import EXPENDABLE_BELOW, is_placeholder
from berth.disruption.pod_needs import NO_STORAGE, Storage, able_to_attach, avoided_by, needs_engine, own_storage
from berth.disruption.policy import must_leave
from berth.disruption.suitable_nodes import SuitableNodes
from berth.kube.objects.pod import Pod
from berth.scheduling import rough
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.node_rules import NodeRules, rules_of
from berth.scheduling.plugins.pod_topology_spread.layout import Layout, honour_taints
from berth.scheduling.plugins.pod_topology_spread.plugin import allowed_after_leaving, hard_layouts

_BARRED = np.int16(-(2**15))  # leaves a node's total negative; that of any node which may take the pod is positive


@dataclass(eq=False, slots=True)
class _Ranking:
    """Shared by the pods that the same nodes suit, and that prefer the same ones."""

    points: Scores  # before spare room is counted
    open_nodes: Mask | None = None  # as last asked for
    open_points: Scores | None = None  # with the closed nodes barred; None if too few are left for the rough choice


@dataclass(slots=True)
class _Replicas:
    """What a move needs to know of the pods of one run."""

    replacement: Pod  # of one of them
    order: tuple[bool, int, int]  # a node's pods move as in `simulate_removal`: largest first, placeholders last
    rules: NodeRules
    requests: dict[str, int]
    keeps_apart: bool  # anti-affinity is between them and some pods
    spread: list[tuple[CycleState, Layout]]
    rankings: dict[Hashable, _Ranking]  # by the reach of a pod's volumes


class QuickMoves:
    """Make it inside the what-if in which it is used. From then on no pod or node may be added, nor a label changed."""

    def __init__(self, cluster: Cluster, runs: Iterable[list[Pod]]) -> None:
        """It moves only pods of `runs`: the `replaced_runs`, less those with a pod whose replacement starts first."""
        self._cluster, self._suitable = cluster, SuitableNodes(cluster)
        self._suitable.refresh()
        # Each read of `cluster.nodes` brings all columns of the changed nodes up to date, which is slow. A move needs
        # only the column of spare shares, so this keeps a copy, which holds at one revision of the pods.
        nodes = self._nodes = cluster.nodes
        self._rows = np.argsort(np.where(nodes.present, nodes.name_rank, nodes.size))  # those with no node come last
        self._positions, self._by_name = np.argsort(self._rows), [nodes.infos[name] for name in nodes.names]
        self._spare, self._revision = nodes.columns.spare[self._rows], cluster.revision[Pod]
        self._rankings: dict[tuple[NodeBits, NodeRules], _Ranking] = {}
        self._of_plain: dict[NodeRules, dict[Hashable, _Ranking]] = {}  # the same nodes suit all such pods
        self._replicas: dict[str, _Replicas] = {}  # by pod
        for run in () if cluster.nominees else runs:
            if replicas := self._read(run[0]):
                self._replicas |= dict.fromkeys([pod.key for pod in run], replicas)

    def move(self, pod: Pod, open_nodes: Mask) -> str | None:
        """Puts the pod's replacement on one of these nodes, which must leave out its own, and returns that node.

        None if the engine must decide. Pass a new mask whenever other nodes are open.
        """
        if (replicas := self._replicas.get(key := pod.key)) is None or self._cluster.get(Pod, key) is not pod:
            return None
        return self._move(key, pod, replicas, open_nodes)

    def move_all(self, node: str, open_nodes: Mask) -> dict[str, str] | None:
        """As `move` for each pod that must leave the node, or else for none. Returns their new nodes."""
        queue, moves = [], {}
        for key, pod in self._nodes.infos[node].pods.items():
            if replicas := self._replicas.get(key):
                queue.append((replicas.order, key, pod, replicas))
            elif must_leave(self._cluster, pod):
                return None
        with self._cluster.what_if() as trial:
            for _, key, pod, replicas in sorted(queue):
                if (target := self._move(key, pod, replicas, open_nodes)) is None:
                    return None
                moves[key] = target
            trial.keep()
        return moves

    def _move(self, key: str, pod: Pod, replicas: _Replicas, open_nodes: Mask) -> str | None:
        cluster = self._cluster
        storage = own_storage(cluster, pod, self._row_of(pod)) if pod.volumes else NO_STORAGE
        if storage is None or (points := self._points(pod, replicas, storage.reach, open_nodes)) is None:
            return None
        if self._revision != cluster.revision[Pod]:
            self._spare = cluster.nodes.columns.spare[self._rows]
        spare = ALL_SPARE - self._spare if replicas.rules.packs else self._spare
        total = points + (spare if (weight := replicas.rules.resource_weight) == 1 else spare * weight)
        for others in (avoided_by(cluster, self._nodes, pod) or ()) if replicas.keeps_apart else ():
            total[self._positions[others.rows]] = _BARRED
        for state, layout in replicas.spread:
            total *= allowed_after_leaving(state, layout, self._row_of(pod))[self._rows]
        best = None
        if (rank := self._best_with_room(replicas, storage, total)) is not None:
            best = self._by_name[rank]
            cluster.set_pod(key, replace(pod, node_name=best.name, phase="Pending", ready=False, started=False))
            self._spare[rank] = spare_share(best)  # the node that it left goes, or else the move is undone
        self._revision = cluster.revision[Pod]
        return best.name if best else None

    def _row_of(self, pod: Pod) -> int:
        return self._nodes.infos[pod.node_name].row

    def _read(self, pod: Pod) -> _Replicas | None:
        """None if the engine must move the pod and its replicas."""
        cluster = self._cluster
        if pod.terminating or pod.nominated_node or needs_engine(cluster, pod):
            return None
        if not ((replacement := replacement_for(cluster, pod)) and (rules := rules_of(cluster, replacement.pod))):
            return None
        against = cluster.occupancy.terms_selecting(pod)
        keeps_apart = bool(against or pod.shape.terms)
        if keeps_apart and (
            avoided_by(cluster, self._nodes, pod) is None or not all(term.forbids for term, _ in against)
        ):
            return None
        shape, spread = cluster.as_filtered(pod), []
        if constraints := shape.spec.topology_spread_constraints:
            if honour_taints(constraints):  # their domains change as nodes are cordoned
                return None
            state = CycleState(cluster, replacement.pod)
            spread = [(state, layout) for layout in hard_layouts(state)]
        order = is_placeholder(cluster, pod, EXPENDABLE_BELOW), -pod.shape.scored_cpu, -pod.shape.scored_memory
        rankings = self._of_plain.setdefault(rules, {}) if rules.is_plain and not pod.volumes else {}
        return _Replicas(replacement.pod, order, rules, shape.requests, keeps_apart, spread, rankings)

    def _points(self, pod: Pod, replicas: _Replicas, reach: Hashable, open_nodes: Mask) -> Scores | None:
        if (ranking := replicas.rankings.get(reach)) is None:
            ranking = replicas.rankings[reach] = self._ranking(replicas, self._suitable.of(pod, reach))
        if ranking.open_nodes is not open_nodes:
            points = np.where(open_nodes[self._rows], ranking.points, _BARRED)
            ranking.open_nodes = open_nodes
            ranking.open_points = points if np.count_nonzero(points > 0) > rough.ALWAYS_SCORED else None
        return ranking.open_points

    def _ranking(self, replicas: _Replicas, suitable: NodeBits) -> _Ranking:
        if (key := (suitable, replicas.rules)) not in self._rankings:
            points = rough.node_points(CycleState(self._cluster, replicas.replacement), replicas.rules)
            self._rankings[key] = _Ranking(np.where(as_mask(suitable, self._nodes.size), points, _BARRED)[self._rows])
        return self._rankings[key]

    def _best_with_room(self, replicas: _Replicas, storage: Storage, total: Scores) -> int | None:
        """The position of the highest positive `total` whose node has room. Most often that is the first one tried."""
        requests, drivers = replicas.requests, storage.drivers
        tried: list[int] = []
        while total.item(rank := int(total.argmax())) > 0:
            info = self._by_name[rank]
            if not info.has_room(requests):
                total *= rough.with_room(self._cluster.nodes, requests, self._nodes.present)[self._rows]
                total[rank] = _BARRED
            elif drivers and (full := _lacking_slots(info, drivers)):
                total *= able_to_attach(self._cluster.nodes, full, drivers.count(full))[self._rows]
                total[rank] = _BARRED
            elif replicas.replacement.shape in info.shapes and rank not in tried and len(tried) < rough.REPLICA_TRIES:
                tried.append(rank)
                total[rank] -= replicas.rules.beside_replica
            else:
                return rank
        return None


def _lacking_slots(info: NodeInfo, drivers: tuple[str, ...]) -> str | None:
    """The first driver whose volumes the node cannot attach. `drivers` has an entry for each volume."""
    return next((name for name in drivers if name and not info.can_attach(name, drivers.count(name))), None)
