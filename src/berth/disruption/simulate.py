"""Answers where the pods of a node would go if the node were removed. Upgrades, scale-down and the doctor ask here."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from berth.cluster.admission.workloads.replacement import renew_ephemeral_claims, replacement_for
from berth.cluster.index.arrays import Mask
from berth.cluster.index.node_match import barring_taint
from berth.cluster.released_pods import HASH
from berth.cluster.scheduler_config import Scoring
from berth.cluster.state import Cluster
from berth.disruption.placeholders import DEFAULT_PRIORITY, is_placeholder, placeholders_to_preempt
from berth.disruption.policy import Fate, pods_to_drain
from berth.disruption.start_first_rules import no_room_beside
from berth.kube.objects.node import CORDON, Node, Taint
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_temporary_taint
from berth.reason import Reason
from berth.scheduling.choice import place, release
from berth.scheduling.engine import Fit, describe, evaluate
from berth.scheduling.plugins.pod_topology_spread.layout import honour_taints
from berth.scheduling.rough import node_if_plain, rough_row

AddNode = Callable[[Pod], str | None]
"""Adds a node that the pod fits on, if an autoscaler could, and returns its name."""
QuickMove = Callable[[Pod, Mask], str | None]
"""Puts a running pod's replacement on one of these nodes, if it can tell that it fits, and returns the node's name."""


@dataclass(frozen=True)
class Destinations:
    """The nodes that evicted pods may go to."""

    cluster: Cluster
    closed: Mask  # nodes that take no pods
    cordoned: Collection[str] = ()  # those of the closed nodes that are being drained
    add_node: AddNode | None = None
    pack: bool = False  # fill the fullest nodes first, whatever the scheduler would do
    exact: bool = False  # rank by more than resources, even if a pod has more nodes to go to than there are pods
    placeholders_below: int = DEFAULT_PRIORITY  # pods of a lower priority may be preempted, and left pending
    starts_first: Callable[[Pod], bool] | None = None  # whether a pod keeps running until its replacement is ready
    allowed: Callable[[Pod], Mask] | None = None  # the nodes that a pod may go to, beyond its own rules
    move_quickly: QuickMove | None = None  # tried first for each pod

    def open_nodes(self) -> Mask:
        """A new mask over the cluster's rows as they are now, which adding a node can extend."""
        missing = self.cluster.nodes.size - len(self.closed)
        return ~(np.pad(self.closed, (0, missing)) if missing else self.closed)

    def may_stay_pending(self, pod: Pod) -> bool:
        return is_placeholder(self.cluster, pod, self.placeholders_below)


@dataclass
class Removal:
    """What would become of the pods of the removed nodes."""

    moves: dict[str, str] = field(default_factory=dict)  # the new node of each pod
    pinned: list[Pod] = field(default_factory=list)  # no other node could take them, however empty
    together: list[Pod] = field(default_factory=list)  # can move only when all of them have left, as with one claim
    unplaced: list[Reason] = field(default_factory=list)  # for pods that lack room elsewhere
    unknown: list[Reason] = field(default_factory=list)  # for pods of which Berth cannot tell
    new_nodes: list[str] = field(default_factory=list)


def simulate_removal(
    destinations: Destinations, fates: Mapping[str, Fate], waiting: Iterable[Pod] = (), stop_early: bool = False
) -> Removal:
    """Moves the pods off the nodes in `fates`, largest first. It changes the cluster, so call it in a what-if.

    `waiting` are pending or terminating pods elsewhere that compete for the same room. With `stop_early` it returns
    at the first pod that lacks room.
    """
    cluster = destinations.cluster
    closed = ~destinations.open_nodes() | cluster.nodes.named(*fates)
    mover = _Mover(destinations, closed, stop_early)
    pods = [pod for node in fates for pod in pods_to_drain(cluster, node)]
    if waiting:
        pods = list({pod.key: pod for pod in (*pods, *waiting)}.values())
    if _count_cordons(cluster, pods):
        for name in (*destinations.cordoned, *fates):
            _cordon(cluster, name)
    mover.move(_largest_first(destinations, pods))
    return mover.result


def _largest_first(destinations: Destinations, pods: list[Pod]) -> list[Pod]:
    """Placeholders come last."""
    below, may_stay_pending = destinations.placeholders_below, destinations.may_stay_pending

    def order(pod: Pod) -> tuple[bool, int, int, str]:
        shape = pod.shape
        return shape.priority < below and may_stay_pending(pod), -shape.scored_cpu, -shape.scored_memory, pod.key

    return sorted(pods, key=order)


def possible_nodes(fit: Fit) -> Mask:
    """The nodes that would take the pod if they had room, were uncordoned and were healthy."""
    nodes, tolerations = fit.state.nodes, fit.state.filtered.spec.tolerations

    def tolerates_lasting(taints: tuple[Taint, ...] | None) -> bool:
        return not barring_taint(tuple(each for each in taints or () if not is_temporary_taint(each)), tolerations)

    possible = nodes.present & nodes.memo(
        (possible_nodes, tolerations), lambda: nodes.taints().where(tolerates_lasting)
    )
    for plugin, rejection in fit.rejections:
        code = rejection.reason.code
        if code not in plugin.capacity_codes and code not in ("taint", "node-unschedulable"):
            possible &= ~rejection.nodes
    return possible


class _Mover:
    def __init__(self, destinations: Destinations, closed: Mask, stop_early: bool) -> None:
        self._cluster, self._add_node = destinations.cluster, destinations.add_node
        self._destinations = dataclasses.replace(destinations, closed=closed)
        self._scoring = Scoring.PACK if destinations.pack else None
        self._plenty, self._open = 0, ~closed
        self._stop_early = stop_early
        self.result = Removal()

    def move(self, pods: list[Pod]) -> None:
        """One pod at a time, as budgets would have it. Pods that cannot move that way then leave all at once."""
        self._plenty = len(pods)
        stuck = self._one_by_one(pods)
        while 0 < len(stuck) < len(pods):  # a pod may be able to follow one that has moved
            pods, stuck = stuck, self._one_by_one(stuck)
        if len(stuck) > 1:
            for pod in stuck:
                self._cluster.delete(Pod, pod.key)
            left = {pod.key for pod in self._one_by_one(stuck)}
            self.result.together = [pod for pod in stuck if pod.key not in left]
            stuck = [pod for pod in stuck if pod.key in left]
        self.result.pinned += stuck

    def _one_by_one(self, pods: list[Pod]) -> list[Pod]:
        """Returns the pods that no other node could take as things stand. Those are left as they were."""
        stuck = []
        for pod in pods:
            if not self._move(pod):
                self._cluster.upsert(pod)
                stuck.append(pod)
            if self._stop_early and self.result.unplaced:
                return []
        return stuck

    def _move(self, pod: Pod) -> bool:
        cluster, result, unbound, destinations = self._cluster, self.result, pod, self._destinations
        if pod.node_name:
            if self._move_quickly(pod):
                return True
            if (replacement := replacement_for(cluster, pod)) is None:
                cluster.delete(Pod, pod.key)
                return True
            unbound = replacement.pod
        if self._move_if_plain(pod, unbound):
            return True
        cluster.delete(Pod, pod.key)
        if pod.node_name:
            if unbound.volumes:
                renew_ephemeral_claims(cluster, unbound)
            if destinations.starts_first and destinations.starts_first(pod):
                self._start_beside(pod, unbound)
                return True
        fit = evaluate(cluster, unbound)
        while unbound.shape.spec.resource_claims and not (fit.feasible & self._open_nodes()).any() and release(fit):
            fit = evaluate(cluster, unbound)
        if fit.pre_filter_reason:
            result.unknown += [_cannot_tell(pod, fit.pre_filter_reason)] if pod.node_name else []
        elif not (self._place(fit) or self._destinations.may_stay_pending(unbound) or self._preempt(fit)):
            if pod.node_name and not (possible_nodes(fit) & ~cluster.nodes.named(pod.node_name)).any():
                return False
            self._add_node_or_give_up(unbound, [_no_room(pod, self._summary(fit))] if pod.node_name else [])
        return True

    def _move_quickly(self, pod: Pod) -> bool:
        move = self._destinations.move_quickly
        if node := move(pod, self._open) if move else None:
            self.result.moves[pod.key] = node
        return node is not None

    def _move_if_plain(self, pod: Pod, unbound: Pod) -> bool:
        among, allowed = self._open_nodes(), self._destinations.allowed
        if node := node_if_plain(self._cluster, unbound, among & allowed(unbound) if allowed else among, self._scoring):
            self._cluster.upsert(replace(unbound, node_name=node))
            self.result.moves[pod.key] = node
        return node is not None

    def _start_beside(self, pod: Pod, replacement: Pod) -> None:
        """Places the replacement while a stand-in for the released pod is still there, and then removes that."""
        cluster, result, meta = self._cluster, self.result, pod.metadata
        labels = {key: value for key, value in meta.labels.items() if key != HASH}
        old = replace(pod, metadata=replace(meta, name=f"{pod.name}~released", labels=labels), volumes=())
        cluster.upsert(old)
        fit = evaluate(cluster, replacement)
        if fit.pre_filter_reason:
            result.unknown.append(_cannot_tell(pod, fit.pre_filter_reason))
        elif not (self._place(fit) or self._preempt(fit)):
            self._add_node_or_give_up(replacement, [no_room_beside(pod, self._summary(fit))])
        cluster.delete(Pod, old.key)

    def _add_node_or_give_up(self, pod: Pod, reasons: list[Reason]) -> None:
        if self._add_node and (name := self._add_node(pod)) and self._place(evaluate(self._cluster, pod)):
            self.result.new_nodes.append(name)
        else:
            self.result.unplaced += reasons

    def _preempt(self, fit: Fit) -> bool:
        """Places the pod where placeholders make way for it."""
        victims = placeholders_to_preempt(fit, self._open_nodes(), self._destinations.placeholders_below)
        for victim in victims:
            self._cluster.delete(Pod, victim.key)
            self.result.moves.pop(victim.key, None)
        return bool(victims) and self._place(evaluate(self._cluster, fit.state.pod))

    def _open_nodes(self) -> Mask:
        if len(self._open) != self._cluster.nodes.size:
            self._open = self._destinations.open_nodes()
        return self._open

    def _place(self, fit: Fit) -> bool:
        fit.feasible &= self._open_nodes()
        if allowed := self._destinations.allowed:
            fit.feasible &= allowed(fit.state.pod)
        # With more nodes to go to than there are pods to move, the choice matters only for the room that it uses up.
        is_easy = not self._destinations.exact and int(np.count_nonzero(fit.feasible)) > self._plenty
        if (row := rough_row(fit, self._scoring, resources_only=is_easy)) is None:
            return False
        self.result.moves[fit.state.pod.key] = place(fit, row)
        return True

    def _summary(self, fit: Fit) -> str:
        open_nodes = self._open_nodes() & fit.state.nodes.present
        count = int(np.count_nonzero(open_nodes))
        return describe(fit.summary(among=open_nodes), count) if count else "no other node is available."


def _no_room(pod: Pod, summary: str) -> Reason:
    message = f"pod {pod.key} has nowhere to go: {summary}"
    return Reason("no-room", message, pod.ref, "Add a node first, or replace nodes with --max-surge.")


def _cannot_tell(pod: Pod, cause: Reason) -> Reason:
    message = f"Berth cannot tell where the replacement of pod {pod.key} would run: {cause.message}"
    return Reason("cannot-evaluate", message, pod.ref, "Move the pod yourself, or add what is missing to the input.")


def _count_cordons(cluster: Cluster, pods: list[Pod]) -> bool:
    """Only spread constraints that honour taints tell a cordoned node from a closed one."""
    shapes = map(cluster.as_filtered, pods)
    return honour_taints([each for shape in shapes for each in shape.spec.topology_spread_constraints])


def _cordon(cluster: Cluster, name: str) -> None:
    if (node := cluster.get(Node, name)) and CORDON not in node.spec.taints:
        cluster.upsert(replace(node, spec=replace(node.spec, unschedulable=True, taints=(*node.spec.taints, CORDON))))
