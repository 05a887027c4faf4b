"""Nodes that are past their attach limit, or near it."""

from collections import Counter
from collections.abc import Iterator

from berth.cluster.warnings import nodes_past_limits
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity

_NEAR = 0.9


def check(check_context: CheckContext) -> Iterator[Finding]:
    past = list(nodes_past_limits(check_context.cluster))
    yield from (Finding.of("attach-limit-exceeded", Severity.ERROR, each) for each in past)
    nodes, reported = check_context.cluster.nodes, {each.object for each in past}
    uses = [
        (name, driver, use.taken if (use := nodes.infos[name].slots.get(driver)) else 0, limit)
        for name in nodes.names
        for driver, limit in sorted((nodes.infos[name].attach_limits or {}).items())
        if limit
    ]
    free: Counter[str] = Counter()
    for _, driver, taken, limit in uses:
        free[driver] += max(limit - taken, 0)
    for name, driver, taken, limit in uses:
        if taken >= _NEAR * limit and f"Node/{name}" not in reported:
            # A nearly full node is not a problem while other nodes have enough free slots for its volumes.
            elsewhere = free[driver] - (limit - taken)
            message = (
                f"Node {name} uses {taken} of its {limit} attach slots of {driver}; other nodes have {elsewhere} free."
            )
            severity, fix = (
                Severity.WARNING if elsewhere < taken else Severity.INFO,
                "Add nodes with free attach slots.",
            )
            yield Finding("attach-limit-near", severity, f"Node/{name}", message, fix)
