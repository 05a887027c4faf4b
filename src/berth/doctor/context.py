"""What every check is given."""

from dataclasses import dataclass, field
from datetime import datetime

from berth.cluster.state import Cluster
from berth.fleet.search import Outcome


@dataclass
class Patient:
    cluster: Cluster
    now: datetime
    fleet: list[Outcome] = field(default_factory=list)  # where it is also a hub
