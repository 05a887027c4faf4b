"""Topology spread constraints that must hold."""

from collections.abc import Iterator

from berth.kube.selectors import Selector, matches
from berth.reason import Reason
from berth.scheduling.cycle_state import Attempt, Rejection
from berth.scheduling.plugins.pod_topology_spread.layout import Layout, lay_out, peers

_SKEWED = Reason("topology-spread", "node(s) didn't match pod topology spread constraints")
_UNLABELLED = Reason("topology-label-missing", f"{_SKEWED.message} (missing required label)")


def reject(attempt: Attempt) -> Iterator[Rejection]:
    for layout in _layouts(attempt):
        constraint, selector = layout.constraint, layout.selector(attempt)
        yield Rejection(layout.unlabelled, _UNLABELLED)
        counts = layout.label.totals(peers(attempt, selector), layout.counted)
        fewest = counts[layout.domains].min() if len(layout.domains) >= constraint.min_domains else 0
        too_many = counts > fewest + constraint.max_skew - matches(selector, attempt.pod.metadata.labels)
        too_many[0] = False
        yield Rejection(too_many.take(layout.label.codes), _SKEWED, curable=True)


def hard_selectors(attempt: Attempt) -> list[Selector]:
    return [layout.selector(attempt) for layout in _layouts(attempt)]


def _layouts(attempt: Attempt) -> list[Layout]:
    constraints = attempt.shape.spec.topology_spread_constraints
    if not constraints:
        return []
    hard = [constraint for constraint in constraints if constraint.when_unsatisfiable == "DoNotSchedule"]
    key = (reject, attempt.shape, attempt.pod.pinned_to)
    return attempt.nodes.memo(key, lambda: lay_out(attempt, hard, needs_all_labels=True))
