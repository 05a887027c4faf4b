"""What an upgrade was told."""

import re
from dataclasses import dataclass, field

from berth.disruption.policy import DrainRules
from berth.kube.selectors import Selector

_AMOUNT = re.compile(r"[0-9]{1,6}%?")


@dataclass(frozen=True)
class Caps:
    """Numbers or percentages of a pool, by its name. The empty name is every other pool."""

    amounts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, texts: list[str]) -> "Caps":
        """Raises ValueError."""
        entries = (entry.strip().rpartition("=") for text in texts for entry in text.split(","))
        amounts = {pool: amount for pool, _, amount in entries}
        for amount in amounts.values():
            if not _AMOUNT.fullmatch(amount) or (amount.endswith("%") and int(amount[:-1]) > 100):
                raise ValueError(f"{amount[:60]!r} is not an amount; write it like 3, 10% or POOL=3")
        return cls(amounts)

    def of(self, pool: str, size: int, round_up: bool = False) -> int | None:
        """A percentage above zero is at least one node."""
        amount = self.amounts.get(pool, self.amounts.get(""))
        if amount is None or not amount.endswith("%"):
            return None if amount is None else int(amount)
        share = int(amount[:-1])
        return max((share * size + 99 * round_up) // 100, min(share, 1))


@dataclass(frozen=True)
class Times:
    """In seconds."""

    node: float = 300
    ready: float = 30
    volume_move: float = 60
    drain_timeout: float = 600  # how long a drain may go without progress
    trial_cordon: float = 0  # how long a node that a budget blocks is cordoned, once, to see whether that frees it


@dataclass(frozen=True)
class Settings:
    pools: tuple[str, ...] = ()
    selector: Selector = ()
    only: frozenset[str] | None = None  # of the nodes that the rest selects
    pool_label: str | None = None
    control_plane: bool = False
    max_unavailable: Caps = field(default_factory=Caps)
    max_surge: Caps = field(default_factory=Caps)
    max_total: Caps = field(default_factory=Caps)
    replace: bool = False  # nodes are deleted and made anew, as they always are with a surge
    retire: bool = False  # nodes are only emptied, and stay cordoned
    rules: DrainRules = field(default_factory=DrainRules)
    times: Times = field(default_factory=Times)
