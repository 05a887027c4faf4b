"""The strategies by name, the default first."""

from berth.upgrade.strategies.fastest import FASTEST
from berth.upgrade.strategies.least_disruption import LEAST_DISRUPTION
from berth.upgrade.strategies.skip_blocked import SKIP_BLOCKED
from berth.upgrade.strategies.zone_age import ZONE_AGE
from berth.upgrade.strategies.zone_by_zone import ZONE_BY_ZONE

STRATEGIES = {each.name: each for each in (FASTEST, SKIP_BLOCKED, LEAST_DISRUPTION, ZONE_BY_ZONE, ZONE_AGE)}
