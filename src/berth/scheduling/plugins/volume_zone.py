"""VolumeZone: the node must be in the zone and region that the labels of the pod's PersistentVolumes name."""

from collections.abc import Iterator
from functools import partial

from berth.cluster.index.arrays import Mask
from berth.cluster.index.node_table import NodeTable
from berth.kube.objects.node import REGION, ZONE
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.plugins.volume_plugin import VOLUME_EVENTS, VolumePlugin

_ELSEWHERE = Reason("volume-zone", "node(s) had no available volume zone")
# Each label on a volume, and the one that answers for it on a node that lacks it.
_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    ZONE: ZONE,
    REGION: REGION,
}


class VolumeZone(VolumePlugin):
    name = "VolumeZone"
    queueing_hints = {"volume-zone": VOLUME_EVENTS}

    def filter(self, state: CycleState) -> Iterator[Rejection]:
        nodes = state.nodes
        for _, volume in state.volumes.settled:
            for key, value in volume.metadata.labels.items():
                if key in _LABELS:
                    yield Rejection(
                        nodes.label_memo((_outside, key, value), partial(_outside, nodes, key, value)), _ELSEWHERE
                    )


def _outside(nodes: NodeTable, key: str, value: str) -> Mask:
    places = [place.strip() for place in value.split("__")]
    located = nodes.mask_of([])
    for known in _LABELS if all(places) else ():  # upstream passes over a label that it cannot parse
        located |= nodes.label(known).codes > 0
    own, stand_in = nodes.label(key), nodes.label(_LABELS[key])
    return located & ~(own.among(places) | (own.among([None]) & stand_in.among(places)))
