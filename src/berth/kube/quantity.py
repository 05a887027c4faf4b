"""Kubernetes quantities, held exactly."""

import math
import re
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

_SUFFIXES: dict[str, Fraction] = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{prefix}i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)},
}
_SYNTAX = re.compile(
    r"(?P<number>[+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))"
    r"(?:[eE](?P<exponent>[+-]?\d{1,3})|(?P<suffix>[KMGTPE]i|[numkMGTPE])?)",
    re.ASCII,
)
_STORED_SYNTAX = re.compile(r"([+-]?(?:\d++\.?\d*+|\.\d++))(?:([eE][+-]?\d++)|([KMGTPE]i|[numkMGTPE])?)", re.ASCII)
_ROUNDED_UP = Context(prec=80, rounding=ROUND_UP, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
_MAX_MILLIS = (2**63 - 1) * 1000


class Quantity(int):
    """A resource quantity in thousandths, rounded up and capped as the API server does in resource lists."""

    __slots__ = ()

    @property
    def whole(self) -> int:
        return -(-self // 1000)


ResourceList = dict[str, Quantity]
LARGEST = Quantity(_MAX_MILLIS)


def parse_quantity(value: object) -> Quantity:
    found = _SYNTAX.fullmatch(str(value).strip())
    if found is None:
        raise ValueError(f"{str(value)[:60]!r} is not a quantity; write it like 2, 0.5, 250m, 512Mi or 1G")
    scale = Fraction(10) ** int(found["exponent"]) if found["exponent"] else _SUFFIXES[found["suffix"] or ""]
    amount = Fraction(found["number"]) * scale
    if amount < 0:
        raise ValueError(f"{value!r} is negative")
    return Quantity(min(math.ceil(amount * 1000), _MAX_MILLIS))


_parse_text = lru_cache(maxsize=8192)(parse_quantity)


def decode_quantity(_: type, value: object) -> Quantity:
    """The `dec_hook` for msgspec."""
    return _parse_text(str(value))


def parse_stored_quantity(value: object) -> Quantity:
    """Parses any quantity that an API server stores: it may be negative, and have any number of digits or exponent."""
    if (found := _STORED_SYNTAX.fullmatch(str(value).strip())) is None:
        raise ValueError("not a quantity")
    scale, number = _SUFFIXES[found[3] or ""] * 1000, _ROUNDED_UP.create_decimal(found[1] + (found[2] or ""))
    millis = _ROUNDED_UP.divide(_ROUNDED_UP.multiply(number, scale.numerator), scale.denominator)
    largest = Decimal(_MAX_MILLIS)
    return Quantity(_ROUNDED_UP.to_integral_value(max(largest.copy_negate(), min(millis, largest))))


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
