"""Prints `berth place` as text, with one row for a workload's instances on one cluster."""

from collections import defaultdict

from berth.fleet.result import Placed, Placement, Waiting
from berth.reason import counted, some_of
from berth.report.text import MAX_ROWS, Page


def print_placement(page: Page, result: Placement) -> None:
    placed, waiting, new = len(result.decisions), len(result.pending), sum(each.new for each in result.decisions)
    if not placed + waiting:
        page.line("No FleetWorkload asks for an instance.", style="bold")
        return
    page.line(
        f"{counted(placed + waiting, 'instance')}: {placed:,} placed ({new:,} new), {waiting:,} waiting.", style="bold"
    )
    if rows := ordinals_by_place(result.decisions):
        page.heading("Placed")
        columns = ("WORKLOAD", "ORDINALS", "CLUSTER", "REGION", "LOCATION")
        page.table(columns, [(row[0], some_of(found, 5), *row[1:]) for row, found in rows.items()])
    groups = waiting_alike(result.pending)
    for (workload, _), alike in list(groups.items())[:MAX_ROWS]:
        ordinals = some_of([str(each.ordinal) for each in alike], 5)
        page.heading(f"Waiting: {workload}, {'ordinals' if alike[1:] else 'ordinal'} {ordinals}")
        for reason in alike[0].reasons:
            page.line(reason.message, indent=2)
    page.left_out(len(groups))
    if result.conditions:
        page.heading("Conditions")
        notes = [
            (each.workload, "all" if each.ordinal is None else str(each.ordinal), each.message)
            for each in result.conditions
        ]
        page.table(("WORKLOAD", "ORDINAL", "NOTE"), notes)
    page.next_steps(alike[0].reasons[-1].fix for alike in groups.values())


def ordinals_by_place(decisions: list[Placed]) -> dict[tuple[str, str, str, str], list[str]]:
    """Groups the ordinals by workload, cluster, Region and the provider's location."""
    rows = defaultdict(list)
    for each in decisions:
        where = " ".join([f"{each.provider}/{each.location}", *each.zones])
        rows[each.workload, each.cluster, each.region, where].append(str(each.ordinal))
    return rows


def waiting_alike(pending: list[Waiting]) -> dict[tuple[str, str], list[Waiting]]:
    """Groups the pending instances by workload and message."""
    groups = defaultdict(list)
    for entry in pending:
        groups[entry.workload, entry.message].append(entry)
    return groups
