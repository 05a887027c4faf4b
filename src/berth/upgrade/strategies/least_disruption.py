"""The `least-disruption` strategy: the emptiest nodes first, so that few pods have to move twice."""

from berth.upgrade.remaining_work import RemainingWork
from berth.upgrade.strategies.strategy import Strategy


def emptiest_first(work: RemainingWork) -> list[str]:
    """Nodes whose pods have few destinations come before the rest, which could otherwise leave them no room."""
    drains, names = work.drains, work.names
    to_evict, outdated = drains.simulator.to_evict, set(names)
    return sorted(names, key=lambda name: (-drains.room_at_risk(name, outdated), len(to_evict(name).pods), name))


LEAST_DISRUPTION = Strategy("least-disruption", emptiest_first, waits_for_updated_room=True)
