"""Kubernetes quantities, held exactly."""

import math
import re
from fractions import Fraction

_SUFFIXES: dict[str, Fraction] = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{prefix}i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)},
}
_SYNTAX = re.compile(
    r"(?P<number>[+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))"
    r"(?:[eE](?P<exponent>[+-]?\d{1,3})|(?P<suffix>[KMGTPE]i|[numkMGTPE])?)",
    re.ASCII,
)
_MAX_MILLIS = (2**63 - 1) * 1000


class Quantity(int):
    """A resource quantity in thousandths, rounded up and capped as the API server does in resource lists."""

    __slots__ = ()

    @property
    def whole(self) -> int:
        return -(-self // 1000)


ResourceList = dict[str, Quantity]


def parse_quantity(value: object) -> Quantity:
    found = _SYNTAX.fullmatch(str(value).strip())
    if found is None:
        raise ValueError(f"{str(value)[:60]!r} is not a quantity; write it like 2, 0.5, 250m, 512Mi or 1G")
    scale = Fraction(10) ** int(found["exponent"]) if found["exponent"] else _SUFFIXES[found["suffix"] or ""]
    amount = Fraction(found["number"]) * scale
    if amount < 0:
        raise ValueError(f"{value!r} is negative")
    return Quantity(min(math.ceil(amount * 1000), _MAX_MILLIS))


def quantity_text(amount: Quantity) -> str:
    return f"{int(amount)}m" if amount % 1000 else format_amount("memory" if amount > 10**9 else "", amount.whole)


def scheduler_units(resources: ResourceList) -> dict[str, int]:
    """Amounts as kube-scheduler counts them: CPU in thousandths, all else in whole units."""
    return {name: int(amount) if name == "cpu" else amount.whole for name, amount in resources.items()}


def format_amount(resource: str, amount: int) -> str:
    """Write an amount in scheduler units as a quantity, with nothing rounded."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        for suffix in ("Ti", "Gi", "G", "Mi", "M", "Ki"):
            if amount % _SUFFIXES[suffix] == 0:
                return f"{amount // _SUFFIXES[suffix]}{suffix}"
    return str(amount)
