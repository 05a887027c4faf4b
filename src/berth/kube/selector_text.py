"""Label selectors as kubectl's -l takes them."""

import re

from berth.kube.selectors import Requirement, Selector

_KEY = r"(?P<key>[\w./-]+)"
_FORMS = (
    re.compile(rf"(?P<absent>!)?\s*{_KEY}", re.ASCII),
    re.compile(rf"{_KEY}\s*(?P<operator>==?|!=)\s*(?P<values>[\w.-]*)", re.ASCII),
    re.compile(rf"{_KEY}\s+(?P<operator>in|notin)\s*\((?P<values>[\w.,\s-]*)\)", re.ASCII),
)
_CLAUSE = re.compile(r",((?:[^,(]|\([^)]*\)?)*)")


def parse_selector(text: str) -> Selector:
    """Raises ValueError, also for an empty clause: "$A,$B" with neither set must not select every node."""
    return tuple(_requirement(clause.strip()) for clause in _CLAUSE.findall(f",{text}")) if text.strip() else ()


def _requirement(clause: str) -> Requirement:
    found = next(filter(None, (form.fullmatch(clause) for form in _FORMS)), None)
    if found is None:
        raise ValueError(f"{clause[:60]!r} is not a selector; write it like zone=a,tier!=db or 'zone in (a,b)'")
    parts = found.groupdict()
    if "operator" not in parts:
        return Requirement(parts["key"], "DoesNotExist" if parts["absent"] else "Exists")
    values = tuple(value.strip() for value in parts["values"].split(","))
    return Requirement(parts["key"], "NotIn" if parts["operator"] in ("!=", "notin") else "In", values)
