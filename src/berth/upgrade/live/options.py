"""What `berth upgrade run` was told beyond the planning flags."""

from dataclasses import dataclass

from berth.config.target import Target
from berth.upgrade.window import Window


@dataclass(frozen=True)
class RunOptions:
    """Times are in seconds."""

    name: str
    target: Target
    namespace: str | None
    updater: str
    command: str | None
    reboots: bool
    management: Target
    update_timeout: float
    most_failures: int
    canaries: int
    soak: float
    window: Window | None
    wait: bool
