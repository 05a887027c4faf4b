"""The options of `berth upgrade run` that say where it runs and what updates a node."""

from dataclasses import dataclass

from berth.config.target import Target


@dataclass(frozen=True)
class RunOptions:
    name: str
    target: Target
    namespace: str | None
    updater: str
    command: str | None
    reboots: bool
    management: Target
