"""Which cluster a command was pointed at."""

from typing import NamedTuple


class Target(NamedTuple):
    kubeconfig: str | None = None
    context: str | None = None
