"""The PodTopologySpread plugin, and its filter for constraints that say DoNotSchedule."""

from collections.abc import Collection, Hashable, Iterator

import numpy as np

from berth.cluster.index.arrays import Mask, Scores
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace
from berth.kube.objects.shape import Shape
from berth.kube.selectors import Selector, matches
from berth.reason import Reason
from berth.scheduling.copy_limits import CopyLimits, Skew
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.events import Change
from berth.scheduling.framework import Plugin, PodTest, PodTraits, Reach
from berth.scheduling.plugins.pod_topology_spread import scoring
from berth.scheduling.plugins.pod_topology_spread.layout import Layout, default_selector, lay_out, memo_for, peers

_SKEWED = Reason("topology-spread", "node(s) didn't match pod topology spread constraints")
_UNLABELLED = Reason("topology-label-missing", f"{_SKEWED.message} (missing required label)")


class PodTopologySpread(Plugin):
    """Applies to every pod, since one with no constraints is scored by the default ones."""

    name = "PodTopologySpread"
    queueing_hints = {
        "topology-label-missing": [Change.NODE_ADDED_OR_UPDATED],
        "topology-spread": [
            Change.NODE_ADDED_OR_UPDATED,
            Change.NODE_DELETED,
            Change.POD_ARRIVED,
            Change.POD_LEFT,
            Change.POD_RELABELLED,
            Namespace,
        ],
    }
    cross_node = True

    def node_rules(self, pod: PodTraits) -> Hashable:
        """This holds for the filter alone."""
        return None if pod.shape.spec.topology_spread_constraints or pod.args.hard_spread_defaults else ()

    def filter(self, state: CycleState) -> Iterator[Rejection]:
        for layout in hard_layouts(state):
            yield Rejection(layout.unlabelled, _UNLABELLED)
            yield Rejection(_too_many(state, layout).take(layout.label.codes), _SKEWED, resolvable=True)

    def copy_limits(self, state: CycleState, own_claims: Collection[str]) -> CopyLimits:
        limits: CopyLimits = []
        for layout in hard_layouts(state):
            constraint, selector, pods = layout.constraint, layout.selector(state), np.zeros(state.nodes.size, np.int64)
            matching = peers(state, selector)
            pods[matching.rows] = matching.counts
            counted = state.nodes.present if layout.counted is None else layout.counted
            limits.append(
                Skew(
                    _SKEWED,
                    constraint.topology_key,
                    layout.label.codes,
                    pods,
                    counted,
                    constraint.max_skew,
                    constraint.min_domains,
                    counts_copies=bool(selector) and matches(selector, state.pod.metadata.labels),
                )
            )
        return limits

    def score(self, state: CycleState, feasible: Mask) -> Scores | int:
        return scoring.score(state, feasible)

    def signature(self, state: CycleState) -> Hashable:
        return tuple((selector, matches(selector, state.pod.metadata.labels)) for selector in _hard_selectors(state))

    def relevant_pods(self, state: CycleState) -> PodTest | None:
        if not (selectors := _hard_selectors(state)):
            return None
        namespace = state.pod.metadata.namespace
        return lambda other: (
            other.metadata.namespace == namespace and any(matches(each, other.metadata.labels) for each in selectors)
        )

    def may_pass_after_placements(self, shape: Shape) -> bool:
        return bool(shape.spec.topology_spread_constraints)

    def nominee_reach(self, state: CycleState, nominees: list[Pod]) -> Reach:
        return Reach.ANY_NODE if state.filtered.spec.topology_spread_constraints else Reach.NONE


def allowed_after_leaving(state: CycleState, layout: Layout, row: int) -> Mask:
    """The nodes that one constraint would allow, once the running pod that this one replaces has left its row."""
    allowed = ~_too_many(state, layout, row)
    allowed[0] = False
    return allowed.take(layout.label.codes)


def _too_many(state: CycleState, layout: Layout, left: int | None = None) -> Mask:
    """For each domain's code, whether the pod would exceed maxSkew there."""
    constraint, selector = layout.constraint, layout.selector(state)
    counts = layout.label.totals(peers(state, selector), layout.counted)
    selects_itself = matches(selector, state.pod.metadata.labels)
    if left is not None and selector and selects_itself and (layout.counted is None or layout.counted[left]):
        counts[layout.label.codes[left]] -= 1
    fewest = counts[layout.domains].min() if len(layout.domains) >= constraint.min_domains else 0
    too_many: Mask = counts > fewest + constraint.max_skew - selects_itself
    too_many[0] = False
    return too_many


def _hard_selectors(state: CycleState) -> list[Selector]:
    return [layout.selector(state) for layout in hard_layouts(state)]


def hard_layouts(state: CycleState) -> list[Layout]:
    constraints = state.filtered.spec.topology_spread_constraints
    if not constraints or not (state.shape.spec.topology_spread_constraints or default_selector(state)):
        return []
    hard = [constraint for constraint in constraints if constraint.when_unsatisfiable == "DoNotSchedule"]
    key = (hard_layouts, state.filtered, state.pod.pinned_to)
    return memo_for(state, hard)(key, lambda: lay_out(state, hard, needs_all_labels=True))
