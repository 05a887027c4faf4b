"""A weekly maintenance window, such as `Mon-Fri 22:00-06:00 Europe/Berlin`."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = f"(?:{'|'.join(_DAYS)})"
_TIME = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_SYNTAX = re.compile(
    rf"(?:(?P<days>{_DAY}(?:[,-]{_DAY})*) )?(?P<opens>{_TIME})-(?P<closes>{_TIME})(?: (?P<zone>\S{{1,60}}))?",
    re.IGNORECASE | re.ASCII,
)


class Window(NamedTuple):
    days: frozenset[int]  # on which it opens
    opens: time
    closes: time
    zone: tzinfo

    def is_open(self, moment: datetime) -> bool:
        local = moment.astimezone(self.zone)
        if self.opens < self.closes:
            return local.weekday() in self.days and self.opens <= local.time() < self.closes
        overnight = local.time() < self.closes and (local - timedelta(days=1)).weekday() in self.days
        return overnight or (local.time() >= self.opens and local.weekday() in self.days)

    def next_opening(self, moment: datetime) -> datetime:
        """The first moment after this one at which the window is open. Call it while the window is closed."""
        today = moment.astimezone(self.zone).date()
        days = (today + timedelta(days=ahead) for ahead in range(15))
        # Clocks that go forward may skip the time at which it opens, so the minutes around it are tried too.
        openings = (
            datetime.combine(day, self.opens, self.zone).astimezone(UTC) + timedelta(minutes=minutes)
            for day in days
            if day.weekday() in self.days
            for minutes in range(-60, 61)
        )
        return next(each for each in openings if each > moment and self.is_open(each)).astimezone(self.zone)


def parse_window(text: str) -> Window:
    """Raises ValueError."""
    if (found := _SYNTAX.fullmatch(" ".join(text.split()))) is None:
        raise ValueError(f"{text[:60]!r} is not a window; write it like 'Mon-Fri 22:00-06:00 Europe/Berlin'")
    days: set[int] = set()
    for span in (found["days"] or "mon-sun").lower().split(","):
        first, last = _DAYS.index(span[:3]), _DAYS.index(span[-3:])
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    try:
        zone = ZoneInfo(found["zone"]) if found["zone"] else UTC
    except (ZoneInfoNotFoundError, OSError, ValueError):
        raise ValueError(f"there is no time zone {found['zone']}") from None
    return Window(frozenset(days), time.fromisoformat(found["opens"]), time.fromisoformat(found["closes"]), zone)
