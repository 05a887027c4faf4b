"""Prints `berth plan` as text: a summary, then pods grouped by workload and by reason."""

from collections import Counter, defaultdict

from berth.autoscaler.result import Kept, Pending, Placement, Plan, ScaleUp
from berth.cluster.admission.quotas import NOT_CREATED_CODES
from berth.reason import Reason, counted, some_of
from berth.report.text import MAX_ROWS, Page

_MAX_REASONS = 8


def print_plan(page: Page, plan: Plan) -> None:
    _summary(page, plan)
    if plan.scale_up:
        page.heading("Nodes to add")
        page.table(("GROUP", "NODES", "ZONES", "ATTACH SLOTS EACH", "COST/HOUR"), list(map(_group_row, plan.scale_up)))
        for entry in plan.scale_up[:MAX_ROWS]:
            if entry.launched_by:
                types = Counter(each.instance_type or "an unnamed type" for each in entry.details)
                page.line(f"{entry.group} would get {_counts_text(types)}.", indent=2)
            if entry.limited_by:
                page.line(f"{entry.group} is limited by {entry.limited_by.message}.", indent=2)
    _removals(page, plan)
    for note in plan.price_notes:
        page.line(note, indent=2)
    if plan.placements:
        page.heading("Placed")
        page.table(("WORKLOAD", "PODS", "NODES"), _placement_rows(plan.placements))
    if plan.preemptions:
        page.heading("Preemptions")
        rows = [(entry.pod, entry.node, some_of(entry.victims)) for entry in plan.preemptions]
        page.table(("POD", "NODE", "EVICTS"), rows)
    if plan.not_created:
        page.heading("Not created, because of a quota")
        refused = [(short.object, short.count, short.reasons[0].message) for short in plan.not_created]
        page.table(("WORKLOAD", "SHORT BY", "WHY"), refused)
    groups = equal_reasons([entry for entry in plan.pending if entry.reasons[0].code not in NOT_CREATED_CODES])
    for alike in groups[:MAX_ROWS]:
        _waiting(page, alike)
    page.left_out(len(groups))
    steps: list[str | None] = [
        f"Let {entry.launched_by} add nodes to group {entry.group}."
        if entry.launched_by
        else f"Add {counted(entry.count, 'node')} to group {entry.group}."
        for entry in plan.scale_up
    ]
    steps += [reason.fix for short in plan.not_created[:MAX_ROWS] for reason in short.reasons]
    steps += [reason.fix for alike in groups[:MAX_ROWS] for reason in actionable_reasons(alike[0])]
    if groups:
        steps.append(f"For each node's verdict before any pod is placed, run `berth explain {groups[0][0].pod}`.")
    page.next_steps([*steps, *map(_kept_step, kept_alike(plan.kept))])


def _summary(page: Page, plan: Plan) -> None:
    refused = sum(short.count for short in plan.not_created)
    placed, waiting = len(plan.placements), len(plan.pending) - refused
    if not placed + waiting + refused:
        page.line("No pod is waiting for a node.", style="bold")
        return
    new_nodes = {node for entry in plan.scale_up for node in entry.nodes}
    on_new = sum(placement.node in new_nodes for placement in plan.placements)
    expected = sum(entry.expected_node is not None for entry in plan.pending)
    page.line(
        f"{counted(placed + waiting + refused, 'pod')}: "
        f"{placed:,} placed{f' ({on_new:,} on new nodes)' if on_new else ''}, "
        f"{waiting:,} waiting{f' ({expected:,} for capacity that is on its way)' if expected else ''}"
        f"{f', {refused:,} refused by a quota' if refused else ''}.",
        style="bold",
    )
    if new_nodes:
        cost = "" if plan.added_cost_per_hour is None else f", for {plan.added_cost_per_hour:g} more an hour"
        page.line(f"Add {counted(len(new_nodes), 'node')}{cost}.", style="bold")
    if (mix := plan.mix) and mix.measure == "price" and mix.lower_bound > 0:
        page.line(f"No mix of nodes for these pods costs less than {mix.lower_bound:g}.")
    if victims := sum(len(entry.victims) for entry in plan.preemptions):
        page.line(f"Preempt {counted(victims, 'running pod')}.", style="bold")


def _removals(page: Page, plan: Plan) -> None:
    if plan.scale_down:
        saving = "" if plan.saved_cost_per_hour is None else f", for {plan.saved_cost_per_hour:g} less an hour"
        page.heading(f"Remove {counted(len(plan.scale_down), 'node')}{saving}")
        rows = [
            (each.node, each.group, len(each.moves), _counts_text(Counter(each.moves.values())))
            for each in plan.scale_down
        ]
        page.table(("NODE", "GROUP", "PODS", "WHICH FIT ON"), rows)
    if plan.kept:
        page.heading("Nodes that stay")
        page.table(("NODES", "SUCH AS", "WHY"), list(map(_kept_row, kept_alike(plan.kept))))


def _kept_row(alike: list[Kept]) -> tuple[int, str, str]:
    """One node's reason. Where the others' differ from it, the row says so, and names what keeps them."""
    first, rest = alike[0].reasons[0], [each.reasons[0] for each in alike[1:]]
    if all(each.message == first.message for each in rest):
        return len(alike), alike[0].node, first.message
    causes = dict.fromkeys(each.object for each in rest if each.object and not each.object.startswith("Node/"))
    others = "The other is" if len(rest) == 1 else f"The other {len(rest):,} are"
    cause = f"by {some_of(list(causes), 2)}" if causes and first.object not in causes else "for a like reason"
    return len(alike), alike[0].node, f"On this one, {first.message.rstrip('.')}. {others} kept {cause}."


def _kept_step(alike: list[Kept]) -> str | None:
    first = alike[0].reasons[0]
    return first.fix and f"For {first.object or f'node {alike[0].node}'}: {first.fix}"


def kept_alike(kept: list[Kept]) -> list[list[Kept]]:
    by_code = defaultdict(list)
    for entry in kept:
        by_code[entry.reasons[0].code].append(entry)
    return sorted(by_code.values(), key=lambda alike: -len(alike))


def _group_row(entry: ScaleUp) -> tuple[object, ...]:
    zones = Counter(node.zone for node in entry.details if node.zone)
    limits, sources = entry.details[0].attach_limits.items(), entry.details[0].attach_limit_sources
    return (
        entry.group,
        entry.count,
        _counts_text(zones) or "-",
        ", ".join(f"{limit} {driver} ({sources[driver]})" for driver, limit in limits if limit is not None) or "-",
        "-" if entry.cost_per_hour is None else f"{entry.cost_per_hour:g}",
    )


def _placement_rows(placements: list[Placement]) -> list[tuple[str, int, str]]:
    few_bare = sum(placement.owner is None for placement in placements) <= MAX_ROWS
    nodes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for placement in placements:
        bare = f"Pod/{placement.pod}" if few_bare else f"bare pods in {placement.pod.partition('/')[0]}"
        nodes[placement.owner or bare][placement.node] += 1
    rows = [(workload, counts.total(), _counts_text(counts)) for workload, counts in nodes.items()]
    return sorted(rows, key=lambda row: (-row[1], row[0]))


def _counts_text(counts: Counter[str]) -> str:
    return some_of([f"{name} ({count:,})" if len(counts) > 1 else name for name, count in counts.most_common()])


def equal_reasons(pending: list[Pending]) -> list[list[Pending]]:
    """Groups pending pods by their reasons. Reasons that differ only in the claim or node that they name are equal."""
    groups = defaultdict(list)
    for entry in pending:
        groups[frozenset(map(_grouping_key, entry.reasons))].append(entry)
    return sorted(groups.values(), key=lambda alike: -len(alike))


def _grouping_key(reason: Reason) -> str:
    return reason.code if (reason.object or "").startswith(("PersistentVolumeClaim/", "Node/")) else reason.in_full


def actionable_reasons(entry: Pending) -> list[Reason]:
    """The reasons to act on. For a pod that is expected to get a node, that is only the last one."""
    return entry.reasons[-1:] if entry.expected_node else entry.reasons


def _waiting(page: Page, alike: list[Pending]) -> None:
    first = alike[0]
    workloads = Counter(entry.owner or f"Pod/{entry.pod}" for entry in alike)
    names = some_of([name for name, _ in workloads.most_common()], 2)
    page.heading(f"Waiting: {counted(len(alike), 'pod')}, of {names}")
    if expected := Counter(entry.expected_node for entry in alike if entry.expected_node):
        cause = "finish booting" if first.reasons[-1].code == "node-booting" else "be freed by preemption"
        page.line(f"They are expected to run on {_counts_text(expected)}, which must first {cause}.", indent=2)
    reasons = sorted(first.reasons[:-1] if expected else first.reasons, key=lambda reason: -(reason.nodes or 0))
    if any(entry.message != first.message for entry in alike):
        page.line(f"For example, {first.pod}:", indent=2)
    for reason in reasons[:_MAX_REASONS]:
        page.line(f"{reason.nodes:,} {reason.in_full}" if reason.nodes else reason.in_full, indent=2)
    if len(reasons) > _MAX_REASONS:
        page.line(f"... and {counted(len(reasons) - _MAX_REASONS, 'more reason')}", indent=2, style="dim")
