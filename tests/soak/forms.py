"""The settings that differ between the long soak and the short one."""

from typing import NamedTuple

from tests import builders as make
from tests.live.stage import BERTH
from tests.soak.replicas import CONTROLLERS


class Form(NamedTuple):
    seconds: float  # or until every kind of fault has struck, if that is longer
    pauses: tuple[float, float] = (6, 18)  # between faults
    second_replica: tuple[str, ...] = CONTROLLERS
    tls: bool = True  # between Berth and the proxy
    upgraded: str = ""  # a node selector
    berth: tuple[str, ...] = tuple(BERTH)  # the command under test


# Most of a short run's CPU would go on starting processes and on the handshakes of their watches.
SHORT = Form(0, (0.5, 1.5), ("scheduler",), False, f"{make.HOSTNAME} notin (own-1,own-2,stock-1,stock-2)")
