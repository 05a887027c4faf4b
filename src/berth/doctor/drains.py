"""Nodes that an upgrade could not drain."""

from collections.abc import Iterator

from berth.disruption.policy import DrainRules
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.reason import counted
from berth.upgrade.drain_simulator import DrainSimulator
from berth.upgrade.pools import find_pools
from berth.upgrade.settings import Settings


def check(check_context: CheckContext) -> Iterator[Finding]:
    simulator, settings = DrainSimulator(check_context.cluster, DrainRules()), Settings()
    for pool in find_pools(check_context.cluster, settings):
        for node in pool.targets:
            if reasons := simulator.blockers(node, settings, pool):
                faults = [each for each in reasons if each.code != "do-not-disrupt"]
                first, others = (faults or reasons)[0], len({each.message for each in reasons}) - 1
                more = f" (and {counted(others, 'other cause')})" if others else ""
                message = f"Node {node} cannot drain: {first.message.rstrip('.')}{more}."
                fix = f"{first.object}: {first.fix}" if first.fix else "See `berth upgrade plan`."
                yield Finding(
                    "node-cannot-drain", Severity.WARNING if faults else Severity.INFO, f"Node/{node}", message, fix
                )
