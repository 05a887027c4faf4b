"""What the volume plugins have in common."""

from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.events import Change, Event
from berth.scheduling.framework import Plugin, PodTest, PodTraits, Reach

# These can change which volume a claim gets, or which nodes that volume reaches.
VOLUME_EVENTS: tuple[Event, ...] = (Change.NODE_ADDED_OR_UPDATED, PersistentVolume, StorageClass)
# These can also change which volumes other pods use.
VOLUME_USE_EVENTS: tuple[Event, ...] = (*VOLUME_EVENTS, PersistentVolumeClaim, Change.POD_WITH_VOLUMES_MOVED)


class VolumePlugin(Plugin):
    """A plugin that applies to pods with volumes."""

    signable = False  # replicas have different claims

    def applies_to(self, pod: PodTraits) -> bool:
        return pod.has_volumes

    def relevant_pods(self, state: CycleState) -> PodTest:
        return _has_volumes

    def nominee_reach(self, state: CycleState, nominees: list[Pod]) -> Reach:
        claims = set(state.pod.claim_keys)
        if any(other.volumes and not claims.isdisjoint(other.claim_keys) for other in nominees):
            return Reach.ANY_NODE
        return super().nominee_reach(state, nominees)


def _has_volumes(pod: Pod) -> bool:
    return bool(pod.volumes)
