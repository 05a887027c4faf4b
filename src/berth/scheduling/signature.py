"""The pod signature: a cache key that is equal for pods which must get the same verdicts."""

from collections.abc import Hashable

from berth.scheduling.cycle_state import CycleState
from berth.scheduling.registry import profile_of


def pod_signature(state: CycleState) -> Hashable:
    """Equal for two pods if every `signable` filter gives them the same verdict, as it usually does for replicas."""
    pod = state.pod
    profile = profile_of(state.cluster, pod)
    parts = [(plugin, plugin.signature(state)) for plugin in profile.active_for(pod).signers]
    # A nominated pod is the only one that need not leave resources free for itself.
    return profile, pod.shape, pod.refusal, pod.nominated_node and pod.key, *parts
