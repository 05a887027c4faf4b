"""Moves as few pods twice as it can: the emptiest nodes go first, and make room for the rest."""

from berth.upgrade.drain_simulator import LookAhead
from berth.upgrade.strategies.strategy import Profile


def emptiest_first(ahead: LookAhead, names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: (len(ahead.load(name).pods), name))


LEAST_DISRUPTION = Profile("least-disruption", emptiest_first, waits_for_updated_room=True)
