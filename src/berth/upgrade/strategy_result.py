"""Simulates an upgrade under one strategy, and sums up how it went."""

import math
from dataclasses import replace

from berth.cluster.state import Cluster
from berth.disruption.drain_simulator import DrainSimulator
from berth.progress import Progress
from berth.upgrade.lower_bound import lower_bound
from berth.upgrade.not_updated import not_updated
from berth.upgrade.result import StrategyResult
from berth.upgrade.settings import Safeguards, Settings
from berth.upgrade.simulation import Simulation
from berth.upgrade.strategies.strategy import Strategy

_SMALL = 200  # nodes


def simulate(cluster: Cluster, settings: Settings, strategy: Strategy, progress: Progress) -> StrategyResult:
    """Leaves the cluster as it was."""
    result = _simulate_order(cluster, settings, strategy, progress)
    if strategy.alternative and len(result.steps) <= _SMALL and (result.seconds or 0) > result.lower_bound_seconds:
        alternative = _simulate_order(cluster, settings, strategy.alternative, progress)
        alternative.profile = strategy.name
        return min(result, alternative, key=lambda each: (-len(each.steps), each.seconds))
    return result


def _simulate_order(cluster: Cluster, settings: Settings, strategy: Strategy, progress: Progress) -> StrategyResult:
    # A simulation knows when nothing more will happen, and other updaters have none of Berth's safeguards.
    times, safeguards = (
        replace(settings.times, quiet=math.inf),
        Safeguards() if strategy.vendor else settings.safeguards,
    )
    with cluster.what_if():
        simulation = Simulation(cluster, replace(settings, times=times, safeguards=safeguards, wait=False), strategy)
        simulation.run(progress)
        context = simulation.rollout.context
        stuck, blocked, unavailable = sorted(context.state.active), not_updated(context), context.availability.reasons()
    steps, moves = sorted(simulation.steps, key=lambda step: (step.start, step.node)), simulation.pods.moves
    updated = {step.node: context.pool_of[step.node] for step in steps}
    times = replace(times, node=0) if settings.retire else times
    minds_budgets = not any(move.forced for move in moves)
    simulator = DrainSimulator(cluster, settings.policy, settings.start)
    bound = lower_bound(simulator, updated, context.cluster_cap, times, minds_budgets)
    seconds, name = None if stuck else max((step.end for step in steps), default=0), strategy.name
    return StrategyResult(
        name, seconds, round(bound, 3), stuck, steps, moves, blocked, simulation.pods.added_nodes, name, unavailable
    )
