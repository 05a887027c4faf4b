"""SchedulingGates: a pod with scheduling gates waits until they are removed."""

from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.framework import Plugin, PodTraits


class SchedulingGates(Plugin):
    name = "SchedulingGates"

    def applies_to(self, pod: PodTraits) -> bool:
        return bool(pod.shape.spec.scheduling_gates)

    def pre_filter(self, state: CycleState) -> Reason:
        gates = " ".join(gate.name for gate in state.shape.spec.scheduling_gates)
        fix = "Whatever set the gates must remove them."
        return Reason("scheduling-gated", f"waiting for scheduling gates: [{gates}]", fix=fix)
