"""Durations such as 90s, 5m and 1h30m."""

import re

_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|[hms])")
_LONGEST = 2**63 // 10**9  # 292 years, Go's longest Duration; a much longer one would overflow a datetime
DURATION = r"^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|[hms])){1,4})$"


def parse_duration(text: str) -> float:
    """Parses a Go-style duration into seconds. Raises ValueError."""
    if text != "0" and (not text or _PART.sub("", text)):
        raise ValueError(f"{text[:60]!r} is not a duration; write it like 90s, 5m or 1h30m")
    return float(min(sum(float(amount) * _SECONDS[unit] for amount, unit in _PART.findall(text)), _LONGEST))


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((minutes // 60, minutes % 60, rest), "hms", strict=True)
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"
