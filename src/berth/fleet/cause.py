"""A placement reason in two wordings: the developer's, which names no location, and the platform team's."""

from typing import NamedTuple

from berth.reason import Reason


class Cause(NamedTuple):
    code: str
    public: str  # for the workload's status and events
    private: str = ""  # for the platform team, where there is more to say
    fix: str | None = None

    @property
    def message(self) -> str:
        return self.private or self.public

    def reason(self, about: str) -> Reason:
        return Reason(self.code, self.message, about, self.fix)


class RefusedError(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause
