"""What a rule is given, and what it gives back."""

from msgspec import Struct

from berth.cluster.index.arrays import Mask
from berth.cluster.index.sparse_counter import SparseCounter
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_terms import Term
from berth.reason import Reason
from berth.scheduling.pod_volumes import PodVolumes


class Rejection(Struct, gc=False):
    """Rows that hold no node may be marked either way. The mask may be shared, so it is never changed."""

    nodes: Mask
    reason: Reason
    resolvable: Mask | bool = False  # whether evicting pods from the node could lift it


class CycleState:
    """One pod against the cluster as it stands. Holds what several rules need, and is void once the cluster changes."""

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self.cluster = cluster
        self.nodes = cluster.nodes
        self.pod = pod
        self.shape = pod.shape
        self.terms_against: list[tuple[Term, SparseCounter]] = cluster.occupancy.terms_selecting(pod)
        self.volumes = PodVolumes(cluster, pod)
