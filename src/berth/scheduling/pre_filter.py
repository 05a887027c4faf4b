"""What keeps a pod off every node, whatever the nodes look like."""

from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState

_DRA = Reason(
    "resource-claims-not-evaluated",
    "pod has resource claims (DRA), which Berth does not evaluate",
    fix="Leave this pod to kube-scheduler.",
)


def pre_filter(state: CycleState) -> Reason | None:
    pod, spec = state.pod, state.shape.spec
    if pod.refusal:
        return pod.refusal
    if spec.scheduling_gates:
        gates = " ".join(gate.name for gate in spec.scheduling_gates)
        fix = "Whatever set the gates must remove them."
        return Reason("scheduling-gated", f"waiting for scheduling gates: [{gates}]", fix=fix)
    if spec.resource_claims:
        return _DRA
    if pod.requested_node and state.volumes.open:
        message = "pod sets nodeName, so no scheduler would ever start the provisioning of its claim"
        return Reason("claim-unbound", message, state.volumes.open[0].claim.ref, "Use a nodeSelector, not nodeName.")
    return state.volumes.hold
