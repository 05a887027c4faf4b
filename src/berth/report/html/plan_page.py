"""The HTML page of `berth plan`, with each node's usage before and after."""

from collections import Counter
from collections.abc import Sequence

from berth.autoscaler.result import Pending, Plan
from berth.autoscaler.usage import Fate, NodeChange
from berth.report.html.gauges import node_gauges, totals
from berth.report.html.render import render
from berth.report.plan_table import (
    actionable_reasons,
    counts_text,
    equal_reasons,
    group_row,
    kept_alike,
    placement_rows,
)


def plan_page(plan: Plan, nodes: Sequence[NodeChange]) -> str:
    fates = Counter(node.fate for node in nodes)
    drivers = {gauge.driver for node in nodes for gauge in node_gauges(node)[-1]}
    rank = {fate: number for number, fate in enumerate(Fate)}
    return render(
        "plan.html",
        plan.warnings,
        plan=plan,
        nodes=sorted(nodes, key=lambda node: rank[node.fate]),
        fates=[f"{fates[fate]:,} {fate}" for fate in Fate if fates[fate]],
        node_gauges=node_gauges,
        drivers=sorted(drivers),
        totals=totals(nodes),
        group_row=group_row,
        placed=placement_rows(plan.placements),
        waiting=equal_reasons(plan.pending),
        actionable_reasons=actionable_reasons,
        expected_nodes=_expected_nodes,
        removals=[(each, counts_text(Counter(each.moves.values()))) for each in plan.scale_down],
        kept=kept_alike(plan.kept),
    )


def _expected_nodes(alike: list[Pending]) -> str:
    return counts_text(Counter(entry.expected_node for entry in alike if entry.expected_node))
