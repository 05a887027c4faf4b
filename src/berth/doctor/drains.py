"""Finds the nodes that an upgrade in place could not drain."""

from collections.abc import Iterator

from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.reason import counted
from berth.upgrade.context import RolloutContext
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.fastest import FASTEST
from berth.upgrade.verdicts import blockers_of


def check(check_context: CheckContext) -> Iterator[Finding]:
    upgrade = RolloutContext(check_context.cluster, Settings(start=check_context.now), FASTEST)
    for node, reasons in blockers_of(upgrade, upgrade.left).items():
        if reasons:
            faults = [each for each in reasons if each.code != "do-not-disrupt"]
            first, others = (faults or reasons)[0], len({each.message for each in reasons}) - 1
            more = f" (and {counted(others, 'other cause')})" if others else ""
            message = f"Node {node} cannot drain: {first.message.rstrip('.')}{more}."
            fix = f"{first.object}: {first.fix}" if first.fix else "See `berth upgrade plan`."
            yield Finding(
                "node-cannot-drain", Severity.WARNING if faults else Severity.INFO, f"Node/{node}", message, fix
            )
