"""The result of locating one entry of a FleetWorkload's `uses`."""

from dataclasses import dataclass, field
from typing import NamedTuple

from berth.fleet.cause import Cause
from berth.fleet.field_table import Place
from berth.fleet.hub import Key

_DECLARE = "Add its kind's fields, or its location, to a LocationTable."


class Located(NamedTuple):
    use: str
    resource: str
    places: frozenset[Place]


@dataclass(slots=True)
class Finding:
    """The result of locating one entry of `uses`. With neither locations nor a cause, the data is global."""

    use: str
    located: list[Located] = field(default_factory=list)
    copies: list[Located] = field(default_factory=list)  # for residency only; one with no places may be anywhere
    cause: Cause | None = None  # not ready, or unknown
    secrets: list[Key] = field(default_factory=list)  # proven to be its connection Secrets
    has_all_secrets: bool = True
    owner_is_absent: bool = False
    visited: set[Key] = field(default_factory=set)
    is_answered: bool = False
    sources: list[Key] = field(default_factory=list)  # the resources whose own location was found
    unlocated: dict[Key, Cause] = field(default_factory=dict)  # composed ones that may be parts of those

    def add(self, key: Key, own: "Finding", is_composed: bool) -> None:
        """Takes in what was found for one resource. Why a composed one was not located is judged at the end."""
        if own.cause and is_composed:
            self.unlocated[key] = own.cause
            return
        self.located += own.located
        self.copies += own.copies
        self.sources += own.sources
        self.visited |= own.visited
        self.unlocated |= own.unlocated
        self.is_answered |= own.is_answered
        self.cause = self.cause or own.cause

    def not_ready(self, why: str) -> None:
        self.cause = self.cause or Cause(
            "data-not-ready", f"{self.use} is not ready", f"{self.use} is not ready: {why}"
        )

    def unknown(self, why: str, fix: str = _DECLARE) -> None:
        public = f"the location of {self.use} is unknown"
        self.cause = self.cause or Cause("location-unknown", public, f"{public}: {why}", fix)

    def broken(self, why: str) -> None:
        public = f"{self.use} refers to something that does not refer back to it"
        self.cause = Cause("link-broken", public, f"{self.use}: {why}", "Check who wrote the reference.")
