"""The `skip-blocked` strategy: the Machine Config Operator's order, but passing over nodes that cannot drain now."""

from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.strategies.zone_age import by_zone_and_age

SKIP_BLOCKED = Strategy("skip-blocked", by_zone_and_age)
