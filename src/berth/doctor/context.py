"""What every check is given."""

from dataclasses import dataclass, field
from datetime import datetime

from berth.cluster.state import Cluster
from berth.fleet.search import WorkloadDecision


@dataclass
class CheckContext:
    cluster: Cluster
    now: datetime
    fleet: list[WorkloadDecision] = field(default_factory=list)  # empty unless the cluster is a placement hub
