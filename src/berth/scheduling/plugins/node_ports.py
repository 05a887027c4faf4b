"""Host ports."""

from collections.abc import Iterator

from berth.kube.objects.shape import ANY_ADDRESS
from berth.reason import Reason
from berth.scheduling.cycle_state import Attempt, Rejection

_TAKEN = Reason("host-port", "node(s) didn't have free ports for the requested pod ports")


def reject(attempt: Attempt) -> Iterator[Rejection]:
    in_use = attempt.cluster.occupancy.ports
    for port in attempt.shape.host_ports:
        for address in ("",) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS):
            if tally := in_use.get(port._replace(address=address)):
                yield Rejection(attempt.nodes.marking(tally.rows), _TAKEN, curable=True)
