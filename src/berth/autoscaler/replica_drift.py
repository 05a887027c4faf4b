"""Notices when something else owns a pool's replicas, such as a ClusterClass topology or a GitOps tool."""

from datetime import datetime, timedelta

from berth.nodegroups.group import Group
from berth.reason import Reason

_WATCHED_FOR = timedelta(minutes=10)
_HELD_FOR = timedelta(hours=1)


class ReplicaDrift:
    def __init__(self) -> None:
        self._replaced: dict[str, tuple[int, datetime]] = {}  # by group, the count that Berth last wrote over
        self._held: dict[str, datetime] = {}

    def wrote(self, group: str, before: int, now: datetime) -> None:
        self._replaced[group] = (before, now)

    def about_to_write(self, group: str) -> None:
        """The write may land with no reply, and bring back the very count that the last one replaced."""
        self._replaced.pop(group, None)

    def hold(self, group: Group, now: datetime) -> Reason | None:
        before, moment = self._replaced.get(group.name, (None, now))
        if group.pool and group.pool.replicas == before and now - moment < _WATCHED_FOR:
            del self._replaced[group.name]
            self._held[group.name] = now + _HELD_FOR
        if now < self._held.get(group.name, now):
            message = f"something set the replicas of group {group.name} back, so it is left alone for an hour"
            fix = "Leave replicas out of its ClusterClass topology or its manifest in Git."
            return Reason("group-replicas-reverted", message, group.ref, fix)
        return None
