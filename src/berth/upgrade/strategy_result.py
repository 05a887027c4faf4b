"""Simulates an upgrade under one strategy, and sums up how it went."""

import math
from dataclasses import replace

from berth.cluster.state import Cluster
from berth.disruption.drain_simulator import DrainSimulator
from berth.progress import Progress
from berth.upgrade.best_order import best_order
from berth.upgrade.disturbance import disturbed_workloads
from berth.upgrade.lower_bound import lower_bound
from berth.upgrade.not_updated import not_updated
from berth.upgrade.result import StrategyResult
from berth.upgrade.settings import Safeguards, Settings
from berth.upgrade.simulation import Simulation
from berth.upgrade.strategies.strategy import Strategy


def simulate(cluster: Cluster, settings: Settings, strategy: Strategy, progress: Progress) -> StrategyResult:
    """Leaves the cluster as it was."""
    return simulate_each(cluster, settings, [strategy], progress)[0]


def simulate_each(
    cluster: Cluster, settings: Settings, strategies: list[Strategy], progress: Progress
) -> list[StrategyResult]:
    """The same results as from `simulate` for each, with no order simulated twice."""
    results = [result for each in strategies if (result := _simulate_order(cluster, settings, each, progress))]
    by_name = {result.profile: result for result in results}

    def within(strategy: Strategy, seconds: float) -> StrategyResult | None:
        return by_name.get(strategy.name) or _simulate_order(cluster, settings, strategy, progress, seconds)

    return [
        best_order(result, within) if strategy.tries_other_orders else result
        for strategy, result in zip(strategies, results, strict=True)
    ]


def _simulate_order(
    cluster: Cluster, settings: Settings, strategy: Strategy, progress: Progress, limit: float = math.inf
) -> StrategyResult | None:
    """None if a node's update ends at `limit` or later."""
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
    updated = {step.node: context.pool_of[step.node] for step in steps}
    times = replace(times, node=0) if settings.retire else times
    minds_budgets = not any(move.forced for move in moves)
    simulator = DrainSimulator(cluster, context.simulator.policy, settings.start)
    bound = lower_bound(simulator, updated, context.cluster_cap, times, minds_budgets)
    seconds, name = None if stuck else max((step.end for step in steps), default=0), strategy.name
    result = StrategyResult(
        name, seconds, round(bound, 3), stuck, steps, moves, blocked, simulation.pods.added_nodes, name, unavailable
    )
    # The clock may have run on to a timeout, which would be no measure of an outage that never ends.
    end = max([0, *(step.end for step in steps), *(move.ready_at or move.at for move in moves)])
    result.workloads = disturbed_workloads(context.state.disturbed, end, is_over=True)
    result.failed_drains = simulation.failed_drains()
    return result
