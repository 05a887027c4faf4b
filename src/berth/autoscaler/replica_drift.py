"""Notices when something else owns a group's target size, such as a ClusterClass topology or a GitOps tool."""

from datetime import datetime, timedelta

from berth.nodegroups.group import Group
from berth.reason import Reason

_WATCHED_FOR = timedelta(minutes=10)
_BLOCKED_FOR = timedelta(hours=1)


class ReplicaDrift:
    def __init__(self) -> None:
        self._replaced: dict[str, tuple[int, datetime]] = {}  # by group, the size that Berth last wrote over
        self._blocked_until: dict[str, datetime] = {}

    def wrote(self, group: str, before: int, now: datetime) -> None:
        self._replaced[group] = (before, now)

    def about_to_write(self, group: str) -> None:
        """Forgets the last write. The next may land with no reply, and restore the very size that that replaced."""
        self._replaced.pop(group, None)

    def forget_old(self, now: datetime) -> None:
        self._replaced = {name: write for name, write in self._replaced.items() if now - write[1] < _WATCHED_FOR}
        self._blocked_until = {name: until for name, until in self._blocked_until.items() if now < until}

    def blocker(self, group: Group, now: datetime) -> Reason | None:
        """Why the group is left alone, if its target size has gone back to what Berth overwrote."""
        before, moment = self._replaced.get(group.name, (None, now))
        if group.provided and group.provided.target_size == before and now - moment < _WATCHED_FOR:
            del self._replaced[group.name]
            self._blocked_until[group.name] = now + _BLOCKED_FOR
        if now < self._blocked_until.get(group.name, now):
            message = f"something set the replicas of group {group.name} back, so it is left alone for an hour"
            fix = "Leave replicas out of its ClusterClass topology or its manifest in Git."
            return Reason("group-replicas-reverted", message, group.ref, fix)
        return None
