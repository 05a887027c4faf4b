"""Moves as few pods twice as it can: the emptiest nodes go first, and make room for the rest."""

from berth.disruption.drain_simulator import DrainSimulator
from berth.upgrade.strategies.strategy import Strategy


def emptiest_first(simulator: DrainSimulator, names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: (len(simulator.to_evict(name).pods), name))


LEAST_DISRUPTION = Strategy("least-disruption", emptiest_first, waits_for_updated_room=True)
