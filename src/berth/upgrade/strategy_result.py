"""Simulates an upgrade under one strategy or several, and sums up how each went."""

import gc
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from berth.cluster.state import Cluster
from berth.disruption.drain_simulator import DrainSimulator
from berth.kube.objects.pod import Pod
from berth.progress import Progress
from berth.upgrade.best_order import best_order
from berth.upgrade.context import RolloutContext
from berth.upgrade.disturbance import disturbed_workloads
from berth.upgrade.lower_bound import lower_bound
from berth.upgrade.not_updated import not_updated
from berth.upgrade.result import StrategyResult
from berth.upgrade.second_core import has_second_core, run_on_two_cores
from berth.upgrade.settings import Safeguards, Settings
from berth.upgrade.simulation import Simulation
from berth.upgrade.strategies.strategy import Strategy

_LARGE = 2000  # pods; with fewer, a simulation takes about a second or less

Run = tuple[Settings, Strategy]


def simulate(cluster: Cluster, settings: Settings, strategy: Strategy, progress: Progress) -> StrategyResult:
    """Leaves the cluster as it was."""
    return simulate_each(cluster, [(settings, strategy)], progress)[0]


def simulate_each(
    cluster: Cluster, runs: Sequence[Run], progress: Progress, may_fork: bool = False
) -> list[StrategyResult]:
    """The same results as from `simulate` for each, with no order simulated twice, and no bound worked out twice.

    With `may_fork`, a child process may take every second run.
    """
    simulate_order = partial(_simulate_order, cluster, {})
    jobs = [partial(simulate_order, *run) for run in runs]
    forks = may_fork and len(jobs) > 1 and len(cluster.all(Pod)) >= _LARGE and has_second_core()
    found = run_on_two_cores(jobs, progress) if forks else [job(progress) for job in jobs]
    results = list(zip(runs, filter(None, found), strict=True))

    def within(settings: Settings, strategy: Strategy, seconds: float) -> StrategyResult | None:
        known = (result for run, result in results if run == (settings, strategy))
        return next(known, None) or simulate_order(settings, strategy, progress, seconds)

    return [
        best_order(result, partial(within, settings)) if strategy.tries_other_orders else result
        for (settings, strategy), result in results
    ]


def _simulate_order(
    cluster: Cluster,
    bounds: dict[Hashable, float],
    settings: Settings,
    strategy: Strategy,
    progress: Progress,
    limit: float = math.inf,
) -> StrategyResult | None:
    """None if a node's update ends at `limit` or later. `bounds` keeps the lower bounds for the next strategy."""
    if len(cluster.all(Pod)) >= _LARGE:
        gc.collect()  # an earlier simulation's indexes refer to each other, and would stay in memory beside this one's
    # A simulation knows when nothing more will happen, and other updaters have none of Berth's safeguards.
    times, safeguards = (
        replace(settings.times, quiet=math.inf),
        Safeguards() if strategy.vendor else settings.safeguards,
    )
    with cluster.what_if():
        simulation = Simulation(cluster, replace(settings, times=times, safeguards=safeguards, wait=False), strategy)
        if not simulation.run(progress, limit):
            return None
        context = simulation.rollout.context
        stuck, blocked, unavailable = sorted(context.state.active), not_updated(context), context.availability.reasons()
    steps, moves = sorted(simulation.steps, key=lambda step: (step.start, step.node)), simulation.pods.moves
    bound = _bound(context, sorted(step.node for step in steps), not any(move.forced for move in moves), bounds)
    seconds, name = None if stuck else max((step.end for step in steps), default=0), strategy.name
    result = StrategyResult(
        name, seconds, round(bound, 3), stuck, steps, moves, blocked, simulation.pods.added_nodes, name, unavailable
    )
    # The clock may have run on to a timeout, which would be no measure of an outage that never ends.
    end = max([0, *(step.end for step in steps), *(move.ready_at or move.at for move in moves)])
    result.workloads = disturbed_workloads(context.state.disturbed, end, is_over=True)
    result.failed_drains = simulation.failed_drains()
    return result


def _bound(context: RolloutContext, nodes: list[str], minds_budgets: bool, known: dict[Hashable, float]) -> float:
    """Strategies that update the same nodes under the same caps have the same lower bound."""
    settings, policy = context.settings, context.simulator.policy
    updated = {node: context.pool_of[node] for node in nodes}
    times = replace(settings.times, node=0) if settings.retire else settings.times
    caps = tuple((node, pool.name, pool.max_unavailable, pool.max_surge) for node, pool in updated.items())
    rules = minds_budgets, settings.only_drains
    if (key := (caps, context.cluster_cap, times, policy, settings.start, rules)) not in known:
        simulator = DrainSimulator(context.cluster, policy, settings.start)
        known[key] = lower_bound(simulator, updated, context.cluster_cap, times, *rules)
    return known[key]
