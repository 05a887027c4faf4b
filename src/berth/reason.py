"""The one form in which Berth gives reasons and warnings."""

from collections.abc import Sequence

from msgspec import Struct


class Reason(Struct, frozen=True, omit_defaults=True, gc=False):
    """Codes are stable; prose is not."""

    code: str
    message: str
    object: str | None = None
    fix: str | None = None
    nodes: int | None = None  # how many nodes the reason rules out, where it sums up several
    detail: str | None = None  # what kube-scheduler's wording leaves out

    @property
    def in_full(self) -> str:
        return f"{self.message}: {self.detail}" if self.detail else self.message


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """A list that stays short in a message."""
    rest = len(names) - shown
    return ", ".join(names) if rest <= 1 else f"{', '.join(names[:shown])} and {rest:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
