"""Finds the nodes and domains that a topology spread constraint counts. They do not depend on where pods are."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from berth.cluster.index.arrays import Ints, Mask
from berth.cluster.index.label_column import LabelColumn
from berth.cluster.index.memo import Memo
from berth.cluster.index.node_match import selected, tolerated
from berth.cluster.index.sparse_counter import SparseCounter
from berth.cluster.owners import controller_of
from berth.kube.objects.pod_spec import SpreadConstraint
from berth.kube.objects.pod_terms import PodQuery
from berth.kube.objects.policy import Service
from berth.kube.objects.workloads import AdvancedStatefulSet, CloneSet, OtherWorkload, Scalable
from berth.kube.selectors import Selector, compile_selector, equal_to, same_values
from berth.scheduling.cycle_state import CycleState


class Layout(NamedTuple):
    """One constraint, with the nodes and domains that it counts."""

    constraint: SpreadConstraint
    own_selector: Selector
    label: LabelColumn[str]
    unlabelled: Mask
    counted: Mask | None  # nodes whose pods count; None is all
    domains: Ints  # the codes of those nodes' domains

    def selector(self, state: CycleState) -> Selector:
        if not state.shape.spec.topology_spread_constraints:
            return default_selector(state)
        keys = self.constraint.match_label_keys
        return self.own_selector + same_values(keys, state.pod.metadata.labels) if keys else self.own_selector


def lay_out(state: CycleState, constraints: list[SpreadConstraint], needs_all_labels: bool) -> list[Layout]:
    nodes, shape, pinned_to = state.nodes, state.shape, state.pod.pinned_to
    labels = [nodes.label(constraint.topology_key) for constraint in constraints]
    eligible = nodes.present
    for label in labels if needs_all_labels else ():
        eligible = eligible & (label.codes > 0)
    layouts = []
    for constraint, label in zip(constraints, labels, strict=True):
        counted = eligible.copy()
        if constraint.node_affinity_policy == "Honor":
            counted &= selected(nodes, shape)
            counted &= nodes.named(pinned_to) if pinned_to else True
        if constraint.node_taints_policy == "Honor":
            counted &= tolerated(nodes, shape.spec.tolerations)
        (domains,) = np.bincount(label.codes[counted]).nonzero()
        selector, all_count = compile_selector(constraint.label_selector), np.array_equal(counted, nodes.present)
        layouts.append(
            Layout(constraint, selector, label, label.among([None]), None if all_count else counted, domains)
        )
    return layouts


def memo_for(state: CycleState, constraints: Iterable[SpreadConstraint]) -> Memo:
    """The cache for layouts of these constraints. Most do not depend on taints, and so outlast a cordon."""
    return state.nodes.memo if honour_taints(constraints) else state.nodes.label_memo


def honour_taints(constraints: Iterable[SpreadConstraint]) -> bool:
    return "Honor" in [each.node_taints_policy for each in constraints]


def peers(state: CycleState, selector: Selector) -> SparseCounter:
    """For each node, the number of pods in the pod's namespace that match the selector and are not terminating."""
    if not selector:
        return SparseCounter()  # upstream counts no pod for an empty selector
    query = PodQuery(selector, frozenset((state.pod.metadata.namespace,)))
    return state.cluster.occupancy.matching_pods(query, with_terminating=False)


def default_selector(state: CycleState) -> Selector:
    """The default constraints' selector: pods behind the same Services and under the same controller."""
    cluster, meta = state.cluster, state.pod.metadata
    shared: dict[str, str] = {}
    for key in cluster.services.matching(meta.namespace, meta.labels):
        shared |= cluster.all(Service)[key].spec.selector
    selector = equal_to(shared) if shared else ()
    # A pod that is made up for a Deployment names it directly, since its ReplicaSet does not exist yet.
    owner = controller_of(cluster, state.pod)
    if not isinstance(owner, Scalable) or isinstance(owner, AdvancedStatefulSet | CloneSet | OtherWorkload):
        return selector
    key_of_owner = (type(owner), meta.namespace, owner.name, cluster.revision[type(owner)])
    return selector + state.nodes.label_memo(key_of_owner, owner.spec.pod_selector)
