"""DynamicResources: Berth does not evaluate resource claims (DRA), so a pod that has any fits on no node."""

from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.framework import Plugin, PodTraits

_NOT_EVALUATED = Reason(
    "resource-claims-not-evaluated",
    "pod has resource claims (DRA), which Berth does not evaluate",
    fix="Leave this pod to kube-scheduler.",
)


class DynamicResources(Plugin):
    name = "DynamicResources"

    def applies_to(self, pod: PodTraits) -> bool:
        return bool(pod.shape.spec.resource_claims)

    def pre_filter(self, state: CycleState) -> Reason:
        return _NOT_EVALUATED
