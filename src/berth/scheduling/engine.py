"""Runs the rules. Every decider asks here, so they cannot disagree."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.plugins import (
    image_locality,
    inter_pod_affinity,
    node_affinity,
    node_name,
    node_ports,
    node_resources,
    node_volume_limits,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)
from berth.scheduling.plugins.node_resources import Scoring
from berth.scheduling.plugins.pod_topology_spread import filtering, scoring
from berth.scheduling.pre_filter import pre_filter


class Rule(NamedTuple):
    reject: Callable[[CycleState], Iterable[Rejection]]
    volumes_only: bool = False
    gives_all_reasons: bool = False  # otherwise a summary counts only the first for each node


TAINTS = Rule(taint_toleration.reject)
RESOURCES = Rule(node_resources.reject, gives_all_reasons=True)
ATTACH_LIMITS = Rule(node_volume_limits.reject, volumes_only=True)
SPREAD = Rule(filtering.reject)
POD_AFFINITY = Rule(inter_pod_affinity.reject)

# In kube-scheduler's order, which decides the reason that a summary gives for each node.
RULES = (
    Rule(node_name.reject),
    TAINTS,
    Rule(node_affinity.reject),
    Rule(node_ports.reject),
    RESOURCES,
    Rule(volume_restrictions.reject_between_pods, volumes_only=True),
    ATTACH_LIMITS,
    Rule(volume_binding.reject, volumes_only=True, gives_all_reasons=True),
    Rule(volume_zone.reject, volumes_only=True),
    Rule(volume_restrictions.reject_between_nodes, volumes_only=True),
    SPREAD,
    POD_AFFINITY,
)
# Without the two that depend on where other pods are in the whole cluster.
RULES_OF_THE_NODE = tuple(rule for rule in RULES if rule not in (SPREAD, POD_AFFINITY))
# Under kube-scheduler's plugin names, with its weights.
_SCORERS: tuple[tuple[str, int, Callable[[CycleState, Mask], Scores | int]], ...] = (
    ("TaintToleration", 3, taint_toleration.score),
    ("NodeAffinity", 2, node_affinity.score),
    ("PodTopologySpread", 2, scoring.score),
    ("InterPodAffinity", 2, inter_pod_affinity.score),
    ("ImageLocality", 1, image_locality.score),
)


class Fit:
    """Where one pod fits. Void once the cluster changes."""

    def __init__(self, state: CycleState, held: Reason | None, rejections: list[tuple[Rule, Rejection]]) -> None:
        self.state = state
        self.hold = held
        self.rejections = rejections
        rejected = ~state.nodes.present
        for _, rejection in rejections:
            rejected |= rejection.nodes
        self.feasible: Mask = state.nodes.marking([]) if held else ~rejected

    def ranking(self, scoring: Scoring) -> Scores:
        """Orders the feasible rows, of which there must be one, as their summed scores do. All others are 0."""
        total = node_resources.score(self.state, scoring) + np.int16(1)
        for _, weight, scorer in _SCORERS:
            score = scorer(self.state, self.feasible)
            if not isinstance(score, int):
                total += score if weight == 1 else weight * score
        total *= self.feasible
        return total

    def plugin_scores(self, scoring: Scoring) -> dict[str, Scores | int]:
        """Weighted, and meaningful on feasible rows only."""
        scores = {name: weight * scorer(self.state, self.feasible) for name, weight, scorer in _SCORERS}
        return scores | node_resources.score_parts(self.state, scoring)

    def reasons_on(self, row: int) -> list[Reason]:
        """Every reason against one node."""
        if self.hold:
            return [self.hold]
        return list(dict.fromkeys(rejection.reason for _, rejection in self.rejections if rejection.nodes[row]))

    def codes(self) -> set[str]:
        """Of every reason against any node. Lifting one that a summary hides may still let the pod preempt."""
        present = self.state.nodes.present
        found = {rejection.reason.code for _, rejection in self.rejections if (rejection.nodes & present).any()}
        return {self.hold.code} if self.hold else found or {"no-nodes"}

    def summary(self) -> list[Reason]:
        """As kube-scheduler sums up: each node counts under the first rule that rejects it."""
        if self.hold:
            return [self.hold]
        nodes = self.state.nodes
        ruled_out: dict[Reason, Mask] = {}
        unexplained = before_rule = nodes.present
        current = None
        for rule, rejection in self.rejections:
            if rule is not current:
                current, before_rule = rule, unexplained
            marked = rejection.nodes & (before_rule if rule.gives_all_reasons else unexplained)
            for reason, mask in ruled_out.items() if rule.gives_all_reasons else ():
                if reason.message == rejection.reason.message:  # in other respects they may differ
                    marked = marked & ~mask
            if marked.any():
                ruled_out[rejection.reason] = ruled_out.get(rejection.reason, False) | marked
                unexplained = unexplained & ~marked
        return [replace(reason, nodes=int(np.count_nonzero(mask))) for reason, mask in ruled_out.items()]


def describe(reasons: list[Reason], node_count: int, fitting: int = 0) -> str:
    """A summary in the words of kube-scheduler's FailedScheduling event."""
    if not reasons:
        return f"{fitting}/{node_count} nodes are available." if node_count else "no nodes available to schedule pods"
    counts: Counter[str] = Counter()
    for reason in reasons:
        counts[reason.message] += reason.nodes or 0
    parts = sorted(f"{count} {message}" if count else message for message, count in counts.items())
    return f"{fitting}/{node_count} nodes are available: {', '.join(parts)}."


def evaluate(cluster: Cluster, pod: Pod, rules: tuple[Rule, ...] = RULES) -> Fit:
    """The pod must not hold a place in the cluster itself. Uses what-ifs, so iterate over a copy of its pods."""
    state = CycleState(cluster, pod)
    if held := pre_filter(state):
        return Fit(state, held, [])
    rejections = _run(state, rules)
    if cluster.nominees:
        rejections = sorted(rejections + _beside_nominees(state, rules), key=lambda found: rules.index(found[0]))
    return Fit(state, None, rejections)


def nominees_ahead(cluster: Cluster, pod: Pod, node: str) -> list[Pod]:
    """Pods that wait for this node, and whose room there this pod must leave."""
    waiting = cluster.nominees.get(node, {})
    return [other for key, other in waiting.items() if other.shape.priority >= pod.shape.priority and key != pod.key]


def _run(state: CycleState, rules: tuple[Rule, ...]) -> list[tuple[Rule, Rejection]]:
    has_volumes = bool(state.pod.volumes)
    return [
        (rule, rejection) for rule in rules if has_volumes or not rule.volumes_only for rejection in rule.reject(state)
    ]


def _beside_nominees(state: CycleState, rules: tuple[Rule, ...]) -> list[tuple[Rule, Rejection]]:
    """A node must also fit the pod with its own nominees in place, and no other node's."""
    cluster, pod = state.cluster, state.pod
    ahead = {node: pods for node in cluster.nominees if (pods := nominees_ahead(cluster, pod, node))}
    ahead = {node: pods for node, pods in ahead.items() if node in state.nodes.infos}
    claims = set(pod.claim_keys)
    reaches_across_nodes = (
        pod.shape.terms
        or pod.shape.spec.topology_spread_constraints
        or any(
            other.shape.terms or (claims and claims.intersection(other.claim_keys))
            for pods in ahead.values()
            for other in pods
        )
    )
    if not (reaches_across_nodes or pod.volumes or pod.shape.host_ports):
        return (
            [(RESOURCES, found) for found in node_resources.reject_beside(state, ahead)] if RESOURCES in rules else []
        )
    rejections = []
    for batch in [[node] for node in ahead] if reaches_across_nodes else [list(ahead)] if ahead else []:
        only = state.nodes.named(*batch)
        with cluster.what_if():
            for node in batch:
                for other in ahead[node]:
                    cluster.upsert(replace(other, node_name=node))
            found = _run(CycleState(cluster, pod), rules)
            rejections += [(rule, replace(rejection, nodes=rejection.nodes & only)) for rule, rejection in found]
    state.nodes.sync()
    return rejections
