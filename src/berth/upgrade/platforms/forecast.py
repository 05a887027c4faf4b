"""Sums up what the pools' own updaters will do: for each node, for each pool, and under the recommended settings."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.progress import Progress
from berth.upgrade.context import RolloutContext
from berth.upgrade.platforms.updaters import Updater, as_strategy
from berth.upgrade.result import Advice, Forecast, NodeOutlook, StrategyResult
from berth.upgrade.settings import Settings
from berth.upgrade.strategy_result import simulate_each
from berth.upgrade.vendor_verdicts import vendor_reasons


def outlooks_under(
    context: RolloutContext, updaters: Mapping[str, Updater], result: StrategyResult
) -> Iterator[NodeOutlook]:
    """Each node's verdict under its own updater. It is blocked if the simulation leaves it for a cause of its own.

    A cause that the simulation no longer sees at its end, such as an evicted pod's grace period, is added to `result`.
    """
    left = {entry.node: entry for entry in result.blocked}
    for name, pool in context.left.items():
        blockers, waits = vendor_reasons(context, updaters[pool.name].settings.vendor, name)
        if (entry := left.get(name)) is None:
            yield NodeOutlook(name, pool.name, "waits" if blockers or waits else "now", blockers + waits)
            continue
        found = [each for each in entry.reasons if each.code != "not-reached"]
        if found:
            entry.reasons[:0] = [each for each in blockers if each.code == "grace-period-too-long"]
        reasons = blockers or [each for each in found if each.code != "update-fails"] or (found and found + waits)
        yield NodeOutlook(name, pool.name, "blocked" if reasons else "waits" if waits else "now", reasons or waits)


def forecast(updater: Updater, result: StrategyResult) -> Forecast:
    nodes = set(updater.pool.targets)
    ends = [step.end for step in result.steps if step.node in nodes]
    codes = {reason.code for entry in result.blocked if entry.node in nodes for reason in entry.reasons}
    outcome = "skips" if nodes.isdisjoint(result.stalls_at) else "fails" if "update-fails" in codes else "stalls"
    seconds, outcome = (max(ends), "finishes") if len(ends) == len(nodes) else (None, outcome)
    return Forecast(*updater.caps_in_own_terms(), updater.source, len(ends), seconds, outcome)


def advise(
    cluster: Cluster,
    settings: Settings,
    updaters: Mapping[str, Updater],
    advice: list[Advice],
    progress: Progress,
    may_fork: bool,
) -> list[Advice]:
    """Berth's advice, for each pool with an updater in its platform's terms and with the time it would take alone."""
    at_once = {each.pool: _at_once(updaters[each.pool], each) for each in advice if each.pool in updaters}
    changed = {pool: updaters[pool].with_at_once(count) for pool, count in at_once.items()}
    runs = [as_strategy([updater], settings) for updater in changed.values()]
    results = dict(zip(changed, simulate_each(cluster, runs, progress, may_fork), strict=True))

    def in_own_terms(each: Advice) -> Advice:
        alone = forecast(changed[each.pool], results[each.pool])
        command, patch = updaters[each.pool].change(cluster, at_once[each.pool]) or (None, None)
        return replace(
            each,
            recommended_max_unavailable=alone.max_unavailable,
            recommended_max_surge=alone.max_surge,
            expected_seconds=alone.seconds,
            command=command,
            patch=patch,
        )

    return [in_own_terms(each) if each.pool in updaters else each for each in advice]


def _at_once(updater: Updater, advice: Advice) -> int:
    at_once, own = advice.recommended_max_unavailable + advice.recommended_max_surge, updater.settings
    current = own.max_unavailable + own.max_surge
    if own.vendor.drift:  # Karpenter checks budgets and room itself, so a team's own number is as safe
        at_once = current or at_once
    elif own.holder and updater.source != "flags":
        at_once = max(at_once, current)
    return min(at_once, updater.platform.most_at_once or at_once)
