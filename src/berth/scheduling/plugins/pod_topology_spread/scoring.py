"""Scores nodes by the pod's ScheduleAnyway constraints, or by its profile's defaults if it has no constraints."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from berth.cluster.index.arrays import Floats, Ints, Mask, Scores
from berth.cluster.index.label_column import LabelColumn
from berth.cluster.index.node_table import NodeTable
from berth.kube.objects.node import HOSTNAME, ZONE
from berth.kube.objects.pod_spec import SpreadConstraint
from berth.kube.selectors import Selector
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.plugins.pod_topology_spread.layout import Layout, default_selector, lay_out, memo_for, peers

_DEFAULTS = [SpreadConstraint(3, HOSTNAME, "ScheduleAnyway"), SpreadConstraint(5, ZONE, "ScheduleAnyway")]
_FEW_DOMAINS = 8


class _Cells(NamedTuple):
    """Nodes grouped by their domains, so that most of the arithmetic is per cell and not per node."""

    of_node: Ints
    domains: dict[str, Ints]  # by topology key, each cell's code; for the hostname, just whether there is one
    all_have_hostnames: bool


class _Preference(NamedTuple):
    layouts: list[Layout]
    cells: _Cells
    allowance: Floats  # per cell, the sum of maxSkew - 1; plus 1 so that 0 means unscored, and 0.5 to round
    labelled: Mask | None  # the nodes that are scored; None is all


def score(state: CycleState, feasible: Mask) -> Scores | int:
    explicit = state.shape.spec.topology_spread_constraints
    selector = () if explicit else default_selector(state)
    if not (explicit or selector):
        return 0
    shape, is_listed = state.shape, state.args.spread.defaulting_type == "List"
    alike = (shape, state.args) if explicit or is_listed else (shape.node_selector, shape.node_affinity.required)
    memo = memo_for(state, explicit or state.args.spread.default_constraints)
    preference = memo((score, alike, state.pod.pinned_to), lambda: _preference(state))
    if preference is None:
        return 0
    scored = feasible if preference.labelled is None else feasible & preference.labelled
    if not (node_count := int(np.count_nonzero(scored))):
        return 0
    raw = _raw_scores(state, preference, selector, scored, node_count)
    raw *= scored
    highest = raw.item(raw.argmax()) - 1
    raw -= 1
    lowest = raw.item(raw.view(np.uint64).argmin())  # unsigned, the -1 of an unscored node is the largest
    raw -= lowest - 1
    return _score_table(lowest, highest).take(raw, mode="clip")


@lru_cache(maxsize=256)
def _score_table(lowest: int, highest: int) -> Scores:
    """0 for an unscored node, and then the score for each raw score from the lowest up."""
    table = np.zeros(highest - lowest + 2, dtype=np.int16)
    table[1:] = 100 * np.arange(highest, lowest - 1, -1) // highest if highest else 100
    return table


def _raw_scores(state: CycleState, preference: _Preference, selector: Selector, scored: Mask, node_count: int) -> Ints:
    """Each node's raw score, plus one. A peer weighs more where there are more domains to choose from."""
    cells, by_cell, per_host = preference.cells, preference.allowance, None
    by_default = peers(state, selector) if selector else None
    for layout in preference.layouts:
        key = layout.constraint.topology_key
        counter = peers(state, layout.selector(state)) if by_default is None else by_default
        if counter and key == HOSTNAME:
            per_host = counter
        elif counter:
            totals = layout.label.totals(counter, layout.counted)
            totals[0] = 0
            weight = math.log(_domain_count(state.nodes, key, layout.label, scored) + 2)
            by_cell = by_cell + totals[cells.domains[key]] * weight
    raw = by_cell.astype(np.int64).take(cells.of_node)
    if per_host is not None:
        rows = per_host.rows
        their_cells, counts = cells.of_node[rows], per_host.counts
        if not cells.all_have_hostnames:
            counts = counts * cells.domains[HOSTNAME][their_cells]
        raw[rows] = by_cell[their_cells] + counts * math.log(node_count + 2)
    return raw


def _domain_count(nodes: NodeTable, key: str, label: LabelColumn[str], among: Mask) -> int:
    if len(label.values) > _FEW_DOMAINS:
        return int(np.count_nonzero(np.bincount(label.codes[among])))
    members = nodes.label_memo((_domain_count, key), lambda: np.equal.outer(np.arange(len(label.values)), label.codes))
    return sum(np.logical_or.reduce(members & among, axis=1).tolist())


def _preference(state: CycleState) -> _Preference | None:
    nodes, own, args = state.nodes, state.shape.spec.topology_spread_constraints, state.args.spread
    explicit = bool(own) or args.defaulting_type == "List"
    constraints = (own or args.default_constraints) if explicit else _DEFAULTS
    soft = [constraint for constraint in constraints if constraint.when_unsatisfiable == "ScheduleAnyway"]
    if not soft:
        return None
    layouts = lay_out(state, soft, needs_all_labels=explicit)
    keys = tuple(constraint.topology_key for constraint in soft)
    cells = nodes.label_memo((_cells, keys), lambda: _cells(nodes, keys))
    allowance = np.sum([(cells.domains[each.topology_key] > 0) * (each.max_skew - 1) for each in soft], axis=0) + 1.5
    labelled = ~np.any([layout.unlabelled for layout in layouts], axis=0) if explicit else None
    return _Preference(layouts, cells, allowance, labelled)


def _cells(nodes: NodeTable, keys: tuple[str, ...]) -> _Cells:
    columns = {key: np.sign(nodes.label(key).codes) if key == HOSTNAME else nodes.label(key).codes for key in keys}
    of_node, first = np.zeros(nodes.size, dtype=np.int64), np.zeros(1, dtype=np.int64)
    for codes in columns.values():
        _, first, of_node = np.unique(of_node * (codes.max() + 1) + codes, return_index=True, return_inverse=True)
    domains = {key: codes[first] for key, codes in columns.items()}
    return _Cells(of_node, domains, bool(nodes.label(HOSTNAME).codes[nodes.present].all()))
