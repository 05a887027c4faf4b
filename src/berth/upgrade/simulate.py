"""Simulates one profile, and says what came of it."""

from dataclasses import replace

from berth.cluster.state import Cluster
from berth.progress import Progress
from berth.upgrade.drain_simulator import DrainSimulator
from berth.upgrade.lower_bound import lower_bound
from berth.upgrade.not_updated import leftovers
from berth.upgrade.result import StrategyResult
from berth.upgrade.settings import Settings
from berth.upgrade.simulation import Simulation
from berth.upgrade.strategies.strategy import Strategy

_SMALL = 200  # nodes


def simulate(cluster: Cluster, settings: Settings, profile: Strategy, progress: Progress) -> StrategyResult:
    """Leaves the cluster as it was."""
    outcome = _simulate_order(cluster, settings, profile, progress)
    if profile.alternative and len(outcome.steps) <= _SMALL and (outcome.seconds or 0) > outcome.lower_bound_seconds:
        alternative = _simulate_order(cluster, settings, profile.alternative, progress)
        alternative.profile = profile.name
        return min(outcome, alternative, key=lambda each: (-len(each.steps), each.seconds))
    return outcome


def _simulate_order(cluster: Cluster, settings: Settings, profile: Strategy, progress: Progress) -> StrategyResult:
    with cluster.what_if():
        simulation = Simulation(cluster, settings, profile)
        simulation.run(progress)
        rollout, stuck = simulation.rollout, sorted(simulation.rollout.state.in_progress)
        blocked = leftovers(rollout)
    steps, moves = sorted(simulation.steps, key=lambda step: (step.start, step.node)), simulation.pods.moves
    pools = {pool.name: pool for pool in rollout.pools}
    updated = {step.node: pools[step.pool] for step in steps}
    times = replace(settings.times, node=0) if settings.retire else settings.times
    minds_budgets = not any(move.forced for move in moves)
    bound = lower_bound(DrainSimulator(cluster, settings.rules), updated, rollout.cluster_cap, times, minds_budgets)
    seconds = None if stuck else max((step.end for step in steps), default=0)
    return StrategyResult(
        profile.name, seconds, round(bound, 3), stuck, steps, moves, blocked, simulation.pods.added_nodes, profile.name
    )
