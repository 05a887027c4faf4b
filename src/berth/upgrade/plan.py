"""Plans an upgrade: each node's verdict, the strategies side by side, and the settings to use."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace

import msgspec

from berth.cluster.admission.injected import own_empty_dirs
from berth.cluster.pdb_at_minimum import budgets_blocking_at_minimum
from berth.cluster.state import Cluster
from berth.disruption.drain import ignores_cordons
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.placeholders import placeholder_warnings
from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.progress import Progress, silent
from berth.reason import Reason, some_of
from berth.scheduling.batch import Schedule, schedule_pending
from berth.upgrade.context import RolloutContext
from berth.upgrade.operator_reasons import operator_warnings
from berth.upgrade.platforms.forecast import advise, forecast, outlooks_under
from berth.upgrade.platforms.table import NONE
from berth.upgrade.platforms.updaters import Updater, as_strategy, find_updaters
from berth.upgrade.platforms.warnings import mixed_pool_warnings, platform_warnings, virtual_node_warnings
from berth.upgrade.pools import CONTROL_PLANE, Pool, find_pools
from berth.upgrade.ranking import check_order
from berth.upgrade.result import Advice, NodeOutlook, Step, StrategyResult, UpgradePlan
from berth.upgrade.settings import Caps, Settings
from berth.upgrade.strategies.fastest import FASTEST
from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.strategy_result import Run, simulate_each
from berth.upgrade.verdicts import blockers_of, waits_of


def plan_upgrade(
    cluster: Cluster,
    settings: Settings,
    strategies: list[Strategy],
    platforms: Mapping[str, str] | None = None,
    grace_period: float = 0,
    progress: Progress = silent,
    may_fork: bool = False,
) -> UpgradePlan:
    """Simulates the upgrade under each strategy. Pending pods are placed first, and stay placed in the cluster.

    `platforms` overrides, by a pool's name, the platform that its nodes show; the empty name is every other pool.
    With None, Berth alone updates the pools. With `may_fork`, a child process may do half of the simulations.
    """
    every_pool = find_pools(cluster, settings)
    if not (pools := [pool for pool in every_pool if pool.targets]):
        causes = [f"{each.message} {each.fix}" for each in virtual_node_warnings(cluster) if not every_pool]
        cause = " ".join(causes) or "Control-plane nodes are left out unless you pass --control-plane."
        raise InputError(f"No node is selected. {cause}")
    for node in cluster.in_order(Node):
        check_order(node)
    updaters = {} if platforms is None else find_updaters(cluster, every_pool, settings, platforms, grace_period)
    is_led = any(each.platform.leads or each.platform.name in (platforms or {}).values() for each in updaters.values())
    leading = updaters if is_led else {}
    settle(cluster, progress)
    progress("Judging nodes", 0, None)
    outlooks, warnings = _judge(RolloutContext(cluster, settings, FASTEST), pools, leading)
    if platforms is not None and NONE not in platforms.values():
        warnings += mixed_pool_warnings(cluster, [pool for pool in pools if pool.name not in updaters])
    shown = [as_strategy(list(leading.values()), settings)] if leading else []
    shown += [(settings, strategy) for strategy in strategies]
    outcomes, basis = _simulate(cluster, shown, bool(leading), progress, may_fork)
    if leading:
        judged = outlooks_under(RolloutContext(cluster, *shown[0]), leading, outcomes[0])
        outlooks |= {each.node: each for each in judged}
    nodes = [outlooks[node] for pool in pools for node in pool.targets]
    advice = _advice(basis, pools, nodes, leading)
    for each in advice:
        if updater := updaters.get(each.pool):
            each.platform = updater.platform.name
        if updater and leading:
            each.forecast = forecast(updater, outcomes[0])
    if leading:
        advice = advise(cluster, settings, leading, advice, progress, may_fork)
    platform = outcomes[0].profile if leading else None
    return UpgradePlan(platform=platform, profiles=outcomes, pools=advice, nodes=nodes, warnings=warnings)


def settle(cluster: Cluster, progress: Progress, schedule: Schedule | None = None) -> None:
    """Places the pending pods that fit, unless `schedule` has, and makes them ready: manifests stand for what runs."""
    for key in (schedule or schedule_pending(cluster, progress=progress)).placed:
        cluster.upsert(msgspec.structs.replace(cluster.all(Pod)[key], phase="Running", ready=True, started=True))


def _judge(
    context: RolloutContext, pools: list[Pool], leading: Mapping[str, Updater]
) -> tuple[dict[str, NodeOutlook], list[Reason]]:
    """The verdict of each node that Berth would update, and the warnings."""
    by_berth = [node for pool in pools if pool.name not in leading for node in pool.targets]
    outlooks = {name: _outlook(context, name, reasons) for name, reasons in blockers_of(context, by_berth).items()}
    return outlooks, list(_warnings(context, leading))


def _simulate(
    cluster: Cluster, runs: list[Run], is_led: bool, progress: Progress, may_fork: bool
) -> tuple[list[StrategyResult], StrategyResult]:
    """The result of each run, and the one on which to base the advice."""
    settings, own = runs[-1][0], [index for index, (_, strategy) in enumerate(runs) if not strategy.vendor]
    # On a platform the caps that were given are its settings, and say nothing of what would be safe.
    if own and not (is_led and (settings.max_unavailable.amounts or settings.max_surge.amounts)):
        outcomes = simulate_each(cluster, runs, progress, may_fork)
        return outcomes, outcomes[own[0]]
    uncapped = replace(settings, max_unavailable=Caps(), max_surge=Caps())
    *outcomes, basis = simulate_each(cluster, [*runs, (uncapped, FASTEST)], progress, may_fork)
    return outcomes, basis


def _outlook(context: RolloutContext, node: str, blockers: list[Reason]) -> NodeOutlook:
    reasons = blockers or waits_of(context.simulator, node)
    return NodeOutlook(node, context.left[node].name, "blocked" if blockers else "waits" if reasons else "now", reasons)


def _warnings(context: RolloutContext, leading: Mapping[str, Updater]) -> Iterator[Reason]:
    simulator = context.simulator
    pods = [pod for node in context.left for pod in simulator.to_evict(node).pods]
    budgets = {key for pod in pods for key in simulator.pdbs.of(pod)}
    yield from (reason for budget, reason in budgets_blocking_at_minimum(context.cluster) if budget.key in budgets)
    by_berth = (node for node, pool in context.left.items() if pool.name not in leading)
    yield from _start_first_warnings(simulator, [pod for node in by_berth for pod in simulator.to_evict(node).pods])
    skipping = {pool for pool, each in leading.items() if each.settings.vendor.needs_open_budgets}
    for each in operator_warnings(
        simulator, (node for node, pool in context.left.items() if pool.name not in skipping)
    ):
        is_for_a_run = leading and each.code == "operator-assumed"
        yield msgspec.structs.replace(each, fix="Check that it is running first.") if is_for_a_run else each
    yield from placeholder_warnings(context.cluster, pods)
    if names := [pod.key for pod in pods if own_empty_dirs(context.cluster, pod)]:
        fix = "Save any that matters first." if leading else "Pass --keep-emptydir to make them block their nodes."
        yield Reason(
            "empty-dir-lost", f"Evicted pods lose their emptyDir data: {some_of(names)}.", fix=fix, names=tuple(names)
        )
    if names := [pod.key for pod in pods if ignores_cordons(simulator.cluster, pod)]:
        message = f"Pods that ignore a cordon may come back, and then stay or block their node: {some_of(names)}."
        fix = "Narrow their tolerations, or replace nodeName with a nodeSelector."
        yield Reason("pod-tolerates-cordon", message, fix=fix, names=tuple(names))
    yield from platform_warnings(context, leading) if leading else ()
    if not (context.settings.pools or context.settings.selector):
        yield from virtual_node_warnings(context.cluster)


def _start_first_warnings(simulator: DrainSimulator, pods: list[Pod]) -> Iterator[Reason]:
    """The pods that go without a replacement after all. Those that a budget then holds are blockers instead."""
    for pod in pods if simulator.start_first.in_use else ():
        if simulator.pdbs.may_evict(pod) and (refusal := simulator.start_first.refusal(pod)):
            yield msgspec.structs.replace(refusal, message=f"T{refusal.message[1:]}.")


def _advice(
    outcome: StrategyResult, pools: list[Pool], outlooks: list[NodeOutlook], managed: Container[str]
) -> list[Advice]:
    """The settings for each pool, in the order to update them: control plane, then fewest blocked, then quickest."""
    blocked = Counter(each.pool for each in outlooks if each.verdict == "blocked")
    advice = []
    for pool in pools:
        steps = [step for step in outcome.steps if step.pool == pool.name]
        at_once, end = max(_most_at_once(steps), 1), max((step.end for step in steps), default=None)
        caps = (0, pool.max_surge) if pool.max_surge and pool.name not in managed else (at_once, 0)
        advice.append(Advice(pool.name, len(pool.targets), *caps, end))
    return sorted(advice, key=lambda each: (each.pool != CONTROL_PLANE, blocked[each.pool], each.expected_seconds or 0))


def _most_at_once(steps: list[Step]) -> int:
    out = most = 0
    for _, change in sorted([(step.start, 1) for step in steps] + [(step.end, -1) for step in steps]):
        most = max(most, out := out + change)
    return most
