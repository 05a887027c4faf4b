"""Host ports."""

from collections.abc import Iterator

from berth.kube.objects.shape import ANY_ADDRESS
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection

_TAKEN = Reason("host-port", "node(s) didn't have free ports for the requested pod ports")


def reject(state: CycleState) -> Iterator[Rejection]:
    in_use = state.cluster.occupancy.ports
    for port in state.shape.host_ports:
        for address in ("",) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS):
            if counter := in_use.get(port._replace(address=address)):
                yield Rejection(state.nodes.marking(counter.rows), _TAKEN, resolvable=True)
