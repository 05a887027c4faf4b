"""Topology spread constraints that must hold."""

from collections.abc import Iterator

from berth.kube.selectors import Selector, matches
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.plugins.pod_topology_spread.layout import Layout, lay_out, peers

_SKEWED = Reason("topology-spread", "node(s) didn't match pod topology spread constraints")
_UNLABELLED = Reason("topology-label-missing", f"{_SKEWED.message} (missing required label)")


def reject(state: CycleState) -> Iterator[Rejection]:
    for layout in _layouts(state):
        constraint, selector = layout.constraint, layout.selector(state)
        yield Rejection(layout.unlabelled, _UNLABELLED)
        counts = layout.label.totals(peers(state, selector), layout.counted)
        fewest = counts[layout.domains].min() if len(layout.domains) >= constraint.min_domains else 0
        too_many = counts > fewest + constraint.max_skew - matches(selector, state.pod.metadata.labels)
        too_many[0] = False
        yield Rejection(too_many.take(layout.label.codes), _SKEWED, resolvable=True)


def hard_selectors(state: CycleState) -> list[Selector]:
    return [layout.selector(state) for layout in _layouts(state)]


def _layouts(state: CycleState) -> list[Layout]:
    constraints = state.shape.spec.topology_spread_constraints
    if not constraints:
        return []
    hard = [constraint for constraint in constraints if constraint.when_unsatisfiable == "DoNotSchedule"]
    key = (reject, state.shape, state.pod.pinned_to)
    return state.nodes.memo(key, lambda: lay_out(state, hard, needs_all_labels=True))
