"""InterPodAffinity: the pod's affinity and anti-affinity to other pods, and theirs to it."""

from collections.abc import Collection, Hashable, Iterator

import numpy as np
from msgspec.structs import replace

from berth.cluster.index.arrays import Floats, Mask, Scores
from berth.cluster.index.node_table import NodeTable
from berth.cluster.index.sparse_counter import SparseCounter
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_terms import PodQuery, Term
from berth.kube.objects.policy import Namespace
from berth.kube.objects.shape import Shape
from berth.kube.selectors import matches
from berth.reason import Reason
from berth.scheduling.copy_limits import CopyLimits, Limit
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.events import Change
from berth.scheduling.framework import Plugin, PodTest, PodTraits, Reach

_NO_PEER = Reason("pod-affinity", "node(s) didn't match pod affinity rules")
_AVOIDS = Reason("pod-anti-affinity", "node(s) didn't match pod anti-affinity rules")
_AVOIDED = Reason("existing-pod-anti-affinity", "node(s) didn't satisfy existing pods anti-affinity rules")
_EVENTS = (Change.NODE_ADDED_OR_UPDATED, Change.NODE_DELETED, Change.POD_LEFT, Change.POD_RELABELLED, Namespace)


class InterPodAffinity(Plugin):
    """Applies to every pod, since the terms of other pods can select one that has none of its own."""

    name = "InterPodAffinity"
    queueing_hints = {
        "pod-affinity": (*_EVENTS, Change.POD_ARRIVED),
        "pod-anti-affinity": _EVENTS,
        "existing-pod-anti-affinity": _EVENTS,
    }
    cross_node = True
    lasting_codes = ("pod-anti-affinity", "existing-pod-anti-affinity")

    def node_rules(self, pod: PodTraits) -> Hashable:
        """This holds only while no other pod's term selects the pod, which the caller must check."""
        return None if pod.shape.terms else ()

    def filter(self, state: CycleState) -> Iterator[Rejection]:
        if not (state.shape.terms or state.terms_against):
            return
        nodes, occupancy = state.nodes, state.cluster.occupancy
        if required := [term for term in state.shape.terms if term.attracts and not term.weight]:
            yield Rejection(~_beside_peers(state, required), _NO_PEER)
        for term in state.shape.terms:
            if term.forbids and (others := occupancy.matching_pods(_own_query(state, term))):
                yield Rejection(_sharing_domain(nodes, term, others), _AVOIDS, resolvable=True)
        for term, owners in state.terms_against:
            if term.forbids:
                yield Rejection(_sharing_domain(nodes, term, owners), _AVOIDED, resolvable=True)

    def copy_limits(self, state: CycleState, own_claims: Collection[str]) -> CopyLimits | None:
        cluster, nodes, terms = state.cluster, state.nodes, state.shape.terms
        required = [_own_query(state, term) for term in terms if term.attracts and not term.weight]
        is_first = required and not any(
            _sharing_domain(nodes, term, cluster.occupancy.matching_pods(*required)).any()
            for term in terms
            if term.attracts and not term.weight
        )
        if is_first and all(cluster.pods.selects(query, state.pod) for query in required):
            return None  # the first pod may go anywhere, and the others must follow it
        return [
            Limit.of_one(_AVOIDS, nodes.size, nodes.label(term.topology_key).codes)
            for term in terms
            if term.forbids and cluster.pods.selects(_own_query(state, term), state.pod)
        ]

    def score(self, state: CycleState, feasible: Mask) -> Scores | int:
        if not (state.shape.terms or state.terms_against):
            return 0
        matching_pods, args = state.cluster.occupancy.matching_pods, state.args.pod_affinity
        weighted = [(term, matching_pods(_own_query(state, term))) for term in state.shape.terms if term.weight]
        if args.ignore_preferred_terms_of_existing_pods and not weighted:
            return 0
        weighted += [(term, owners) for term, owners in state.terms_against if not term.forbids]
        raw: Floats | None = None
        for term, pods in weighted:
            if pods:
                label = state.nodes.label(term.topology_key)
                weight = term.weight or args.hard_pod_affinity_weight  # for another pod's required affinity
                by_domain = label.totals(pods) * (weight * (1 if term.attracts else -1))
                by_domain[0] = 0
                raw = by_domain[label.codes] if raw is None else raw + by_domain[label.codes]
        if raw is None:
            return 0
        among_feasible = raw[feasible]
        lowest, highest = among_feasible.min(), among_feasible.max()
        if lowest == highest:
            return 0
        scores: Scores = (100 * ((raw - lowest) * feasible / (highest - lowest))).astype(np.int16)
        return scores

    def signature(self, state: CycleState) -> Hashable:
        """The terms that select the pod, and not its labels: replicas differ in labels that no term reads."""
        selects_itself = tuple(state.cluster.pods.selects(term.query, state.pod) for term in state.shape.terms)
        return frozenset(term for term, _ in state.terms_against), selects_itself

    def relevant_pods(self, state: CycleState) -> PodTest:
        queries = [_own_query(state, term) for term in state.shape.terms if not term.weight]
        selects, pod = state.cluster.pods.selects, state.pod

        def is_relevant(other: Pod) -> bool:
            for query in queries:
                if selects(query, other):
                    return True
            return bool(terms := other.shape.terms) and any(each.forbids and selects(each.query, pod) for each in terms)

        return is_relevant

    def needs_other_pods(self, state: CycleState) -> bool:
        return any(term.attracts and not term.weight for term in state.shape.terms)

    def may_pass_after_placements(self, shape: Shape) -> bool:
        return bool(shape.terms)

    def nominee_reach(self, state: CycleState, nominees: list[Pod]) -> Reach:
        return Reach.ANY_NODE if state.shape.terms or any(other.shape.terms for other in nominees) else Reach.NONE


def _sharing_domain(nodes: NodeTable, term: Term, pods: SparseCounter) -> Mask:
    label = nodes.label(term.topology_key)
    occupied = np.zeros(len(label.values), dtype=np.bool_)
    occupied[label.codes[pods.rows]] = True
    occupied[0] = False
    return occupied.take(label.codes)


def _own_query(state: CycleState, term: Term) -> PodQuery:
    """What the term selects while its own pod is being placed.

    From 1.34, kube-scheduler also tries the namespace selector on an empty set of labels, so one made only of NotIn and
    DoesNotExist selects every namespace.
    """
    by_label = term.query.namespace_selector
    selects_all = by_label and state.config.kubernetes_version >= (1, 34) and matches(by_label, {})
    return replace(term.query, namespace_selector=()) if selects_all else term.query


def _beside_peers(state: CycleState, terms: list[Term]) -> Mask:
    """The nodes near a pod that matches all terms. The first pod of a group that selects itself may go anywhere."""
    nodes, cluster = state.nodes, state.cluster
    peers = cluster.occupancy.matching_pods(*(_own_query(state, term) for term in terms))
    near = np.array([_sharing_domain(nodes, term, peers) for term in terms])
    if not near.any() and all(cluster.pods.selects(_own_query(state, term), state.pod) for term in terms):
        near = np.array([nodes.label(term.topology_key).codes > 0 for term in terms])
    return np.asarray(near.all(axis=0))
