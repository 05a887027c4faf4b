"""Measures how long conditions have lasted. After a restart every wait begins again, which is the safe side."""

from collections.abc import Iterable
from datetime import datetime


class Timers:
    def __init__(self) -> None:
        self.since: dict[str, datetime] = {}

    def ages(self, subjects: Iterable[str], now: datetime) -> dict[str, float]:
        """Seconds for which each has been named without a break. Any that is not named is forgotten."""
        self.since = {subject: self.since.get(subject, now) for subject in subjects}
        return {subject: (now - since).total_seconds() for subject, since in self.since.items()}
