"""Prints the result of `berth cost` as text."""

from collections import Counter
from collections.abc import Iterable

from berth.costs.result import UNPINNED, CostReport, PricedNode
from berth.reason import Reason, counted, some_of
from berth.report.text import Page

HOURS_A_MONTH = 730
SHARES = (
    "A node is as used as its fullest resource, its attach slots or its devices. Its pods share that part of "
    "its price, by the largest share of the node that each requests. The rest is idle."
)


def print_cost(page: Page, report: CostReport) -> None:
    page.paragraph(headline(report), style="bold")
    for note in notes(report):
        page.paragraph(note)
    if report.cost_per_hour is None:
        return
    if report.steps:
        page.heading("Steps: add the new nodes, wait for their drivers, then drain and delete the old ones")
        types = {node.name: f"{node.name} ({node.instance_type})" for node in report.nodes if node.instance_type}
        rows = [
            (
                number,
                kinds_of(step.add) or "-",
                some_of([types.get(name, name) for name in step.remove]) or "-",
                money(step.saved_cost_per_hour),
            )
            for number, step in enumerate(report.steps, 1)
        ]
        page.table(("STEP", "ADD", "REMOVE", "SAVES/HOUR"), rows)
        if caveat := directed_note(report):
            page.paragraph(caveat, indent=2)
    if kept := nodes_by_reason(report):
        page.heading(f"{counted(len(report.kept), 'node')} must stay")
        page.table(("NODES", "WHY"), [(some_of(names, 2), reason.message) for reason, names in kept])
    if report.at_risk:
        page.heading("Spare nodes do not keep these up through the loss of a zone")
        risks = [
            (each.object, ", ".join(each.zones), "; ".join(reason.message for reason in each.reasons))
            for each in report.at_risk
        ]
        page.table(("WORKLOAD", "ZONE LOST", "WHY"), risks)
    page.heading("Cost by namespace")
    shares = [(name, money(cost), percent(cost, report.cost_per_hour)) for name, cost in shares_of(report)]
    page.table(("NAMESPACE", "COST/HOUR", "SHARE"), shares)
    page.paragraph(SHARES, indent=2, style="dim")
    page.next_steps(f"{some_of(list(names))}: {fix}" for fix, names in _objects_by_fix(report).items())


def _objects_by_fix(report: CostReport) -> dict[str, dict[str, None]]:
    fixes = [(each.fix, each.object or entry.node) for entry in report.kept for each in entry.reasons]
    fixes += [(each.fix, entry.object) for entry in report.at_risk for each in entry.reasons]
    found: dict[str, dict[str, None]] = {}
    for fix, name in fixes:
        if fix:
            found.setdefault(fix, {})[name] = None
    return found


def headline(report: CostReport) -> str:
    now, cheapest = report.cost_per_hour, report.cheapest_cost_per_hour
    if now is None or cheapest is None:
        return "No node has a known price." if report.nodes else "The input has no nodes."
    priced = len(report.nodes) - len(report.unpriced)
    after = priced + sum(len(step.add) - len(step.remove) for step in report.steps)
    today = f"Now: {money(now)} an hour for {counted(priced, 'priced node' if report.unpriced else 'node')}."
    room = " with room to lose a zone" if report.survives else ""
    if not report.steps:
        return f"{today} No cheaper set of nodes was found{room}."
    change = f"{percent(abs(now - cheapest), now)} {'more' if cheapest > now else 'less'}"
    month = f"{abs(now - cheapest) * HOURS_A_MONTH:,.0f} a month"
    return f"{today} Cheapest found{room}: {money(cheapest)} for {counted(after, 'node')}, {change}, or {month}."


def notes(report: CostReport) -> Iterable[str]:
    if report.lower_bound is not None:
        fixed = ", with the nodes that must stay" if report.kept else ""
        spare = " It leaves no room to lose a zone." if report.survives else ""
        unpriced = " It moves no pod to or from a node with no price." if report.unpriced else ""
        yield f"Lower bound: {money(report.lower_bound)}{fixed}.{spare}{unpriced}"
    if report.estimated:
        yield f"Prices are {report.estimate_source}."
    if report.unpriced and report.cost_per_hour is not None:
        yield f"Not counted, for lack of a price: {some_of(report.unpriced)}."


def directed_note(report: CostReport) -> str | None:
    first = next((number for number, step in enumerate(report.steps, 1) if step.directed), None)
    if first is None:
        return None
    is_unpinned = any(each.code == UNPINNED for each in report.warnings)
    harm = "leave a pod pending" + (", or put one where its images may not run" if is_unpinned else "")
    return (
        f"At step {first}, kube-scheduler's own choices would {harm}. "
        "To get that far, send each pod of every step where its `moves` say (-o json)."
    )


def nodes_by_reason(report: CostReport) -> list[tuple[Reason, list[str]]]:
    """Each reason that keeps nodes, with those nodes. Of one node's reasons, only the first of each code counts."""
    found: dict[str, tuple[Reason, list[str]]] = {}
    for entry in report.kept:
        for reason in {each.code: each for each in reversed(entry.reasons)}.values():
            found.setdefault(reason.message, (reason, []))[1].append(entry.node)
    return sorted(found.values(), key=lambda entry: -len(entry[1]))


def shares_of(report: CostReport) -> list[tuple[str, float]]:
    idle = ("(idle capacity)", report.idle_cost_per_hour or 0)
    return [idle, *((each.namespace, each.cost_per_hour) for each in report.namespaces)]


def kinds_of(nodes: list[PricedNode]) -> str:
    def kind(node: PricedNode) -> str:
        details = ", ".join(filter(None, (node.instance_type, node.zone)))
        return f"{node.group} ({details})" if details else f"{node.group}"

    return some_of([f"{count} of {name}" for name, count in Counter(map(kind, nodes)).most_common()])


def money(amount: float) -> str:
    return f"{amount:,.3f}"


def percent(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"
