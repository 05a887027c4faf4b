"""Topology spread constraints, and the soft ones that kube-scheduler gives to pods with none."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Floats, Ints, Mask, Scores
from berth.cluster.category import Category
from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.cluster.tally import Tally
from berth.fit import node_affinity, taints
from berth.fit.attempt import Attempt, Rejection
from berth.kube.controllers import Scalable
from berth.kube.node import HOSTNAME, ZONE
from berth.kube.pod import Pod
from berth.kube.pod_spec import SpreadConstraint
from berth.kube.pod_terms import PodQuery
from berth.kube.policy import Service
from berth.kube.selectors import Selector, compile_selector, equal_to, matches, same_values
from berth.reason import Reason

_SKEWED = Reason("topology-spread", "node(s) didn't match pod topology spread constraints")
_UNLABELLED = Reason("topology-label-missing", f"{_SKEWED.message} (missing required label)")
_DEFAULTS = (SpreadConstraint(3, HOSTNAME, "ScheduleAnyway"), SpreadConstraint(5, ZONE, "ScheduleAnyway"))


class _Layout(NamedTuple):
    """What a constraint makes of the nodes, wherever the pods are."""

    constraint: SpreadConstraint
    selector: Selector
    label: Category[str]
    unlabelled: Mask
    counted: Mask  # nodes whose pods count
    domains: Ints  # the codes of their domains


def reject(attempt: Attempt) -> Iterator[Rejection]:
    if not attempt.shape.spec.topology_spread_constraints:
        return
    for layout in _layouts(attempt, "DoNotSchedule"):
        constraint, selector = layout.constraint, _narrowed(layout, attempt.pod)
        yield Rejection(layout.unlabelled, _UNLABELLED)
        counts = layout.label.totals(_peers(attempt, selector), layout.counted)
        fewest = counts[layout.domains].min() if len(layout.domains) >= constraint.min_domains else 0
        too_many = counts > fewest + constraint.max_skew - matches(selector, attempt.pod.metadata.labels)
        too_many[0] = False
        yield Rejection(too_many.take(layout.label.codes), _SKEWED, curable=True)


def score(attempt: Attempt, feasible: Mask) -> Scores | int:
    explicit = bool(attempt.shape.spec.topology_spread_constraints)
    default_selector = () if explicit else _default_selector(attempt.cluster, attempt.pod)
    layouts = _layouts(attempt, "ScheduleAnyway") if explicit or default_selector else []
    if not layouts:
        return 0
    scored = feasible
    for layout in layouts if explicit else ():
        scored = scored & ~layout.unlabelled
    if not scored.any():
        return 0
    raw = np.full(attempt.nodes.size, 0.0)
    for layout in layouts:
        _add_crowding(raw, layout, _peers(attempt, default_selector or _narrowed(layout, attempt.pod)), scored)
    rounded = (raw + 0.5).astype(np.int32)
    among_scored = rounded[scored]
    lowest, highest = among_scored.min(), among_scored.max()
    scores: Scores = (100 * (highest + lowest - rounded) // highest if highest else np.int32(100)) * scored
    return scores


def hard_selectors(attempt: Attempt) -> list[Selector]:
    return [_narrowed(layout, attempt.pod) for layout in _layouts(attempt, "DoNotSchedule")]


def _add_crowding(raw: Floats, layout: _Layout, peers: Tally, scored: Mask) -> None:
    """A pod weighs more where there are more domains to choose from."""
    label, allowance = layout.label, layout.constraint.max_skew - 1
    if layout.constraint.topology_key == HOSTNAME:
        crowding = np.full(len(raw), float(allowance))
        crowding[peers.rows] += peers.counts * math.log(np.count_nonzero(scored) + 2)
        crowding[layout.unlabelled] = 0
    else:
        domain_count = np.count_nonzero(np.bincount(label.codes[scored]))
        by_domain = label.totals(peers, layout.counted) * math.log(domain_count + 2) + allowance
        by_domain[0] = 0
        crowding = by_domain.take(label.codes)
    raw += crowding


def _narrowed(layout: _Layout, pod: Pod) -> Selector:
    keys = layout.constraint.match_label_keys
    return layout.selector + same_values(keys, pod.metadata.labels) if keys else layout.selector


def _peers(attempt: Attempt, selector: Selector) -> Tally:
    if not selector:
        return Tally()  # upstream counts no pod for an empty selector
    query = PodQuery(selector, frozenset((attempt.pod.metadata.namespace,)))
    return attempt.cluster.occupancy.census(query, with_terminating=False)


def _layouts(attempt: Attempt, when_unsatisfiable: str) -> list[_Layout]:
    nodes, shape, pinned_to = attempt.nodes, attempt.shape, attempt.pod.pinned_to

    def compute() -> list[_Layout]:
        explicit = shape.spec.topology_spread_constraints
        constraints = [found for found in explicit or _DEFAULTS if found.when_unsatisfiable == when_unsatisfiable]
        labels = [nodes.label(constraint.topology_key) for constraint in constraints]
        with_all_labels = nodes.present
        for label in labels if explicit else ():
            with_all_labels = with_all_labels & (label.codes > 0)
        layouts = []
        for constraint, label in zip(constraints, labels, strict=True):
            counted = with_all_labels.copy()
            if constraint.node_affinity_policy == "Honor":
                counted &= node_affinity.selected(nodes, shape)
                counted &= nodes.named(pinned_to) if pinned_to else True
            if constraint.node_taints_policy == "Honor":
                counted &= taints.tolerated(nodes, shape.spec.tolerations)
            (domains,) = np.bincount(label.codes[counted]).nonzero()
            selector = compile_selector(constraint.label_selector)
            layouts.append(_Layout(constraint, selector, label, label.among([None]), counted, domains))
        return layouts

    return nodes.memo((shape, pinned_to, when_unsatisfiable), compute)


def _default_selector(cluster: Cluster, pod: Pod) -> Selector:
    """Pods behind the same Services and under the same controller."""
    meta = pod.metadata
    shared: dict[str, str] = {}
    for key in cluster.services.matching(meta.namespace, meta.labels):
        shared |= cluster.all(Service)[key].spec.selector
    selector = equal_to(shared) if shared else ()
    # A pod that is made up for a Deployment names it directly, since its ReplicaSet does not exist yet.
    owner = controller_of(cluster, pod)
    return selector + owner.spec.pod_selector() if isinstance(owner, Scalable) else selector
