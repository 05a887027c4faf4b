"""Builds a cluster from objects that were read, as if they had been applied to an API server."""

from datetime import UTC, datetime

from msgspec.structs import replace

from berth.cluster.admission.claims import add_claim
from berth.cluster.admission.pods import PodAdmission
from berth.cluster.scheduler_config import SchedulerConfig
from berth.cluster.state import Cluster
from berth.errors import InputError
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import HOSTNAME, NOT_READY_TAINT, UNREACHABLE_TAINT, Node, Taint
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.kube.read.inventory import Inventory

_TAINT_FOR_READINESS = {"False": NOT_READY_TAINT, "Unknown": UNREACHABLE_TAINT}


def load_cluster(inventory: Inventory, scheduler: SchedulerConfig | None = None) -> Cluster:
    cluster = Cluster()
    cluster.scheduler_config = scheduler or SchedulerConfig()
    for kind in REGISTRY.kinds:
        if kind is Pod:
            cluster.add_all(Pod, _admitted_pods(cluster, inventory))
        elif kind is PersistentVolumeClaim:
            _add_claims(cluster, inventory.by_key(kind))
        elif kind is Node:
            cluster.add_all(kind, {key: as_registered(node) for key, node in inventory.by_key(kind).items()})
        else:
            cluster.add_all(kind, inventory.by_key(kind))
    return cluster


def as_registered(found: KubeObject) -> KubeObject:
    """A hand-written node as its kubelet and controller would leave it. Any other object is returned as it is."""
    return _tainted_if_down(_with_hostname(found)) if isinstance(found, Node) else found


def newest_timestamp(cluster: Cluster) -> datetime:
    """The newest creation time in the cluster, which is used as the time at which a dump was taken."""
    stamps = [found.metadata.creation_timestamp for kind in REGISTRY.kinds for found in cluster.all(kind).values()]
    return max(filter(None, stamps), default=datetime.fromtimestamp(0, UTC))


def _add_claims(cluster: Cluster, claims: dict[str, PersistentVolumeClaim]) -> None:
    """A claim that names its volume gets it before another claim can."""
    settled = {key: claim for key, claim in claims.items() if claim.spec.volume_name and claim.admitted}
    cluster.add_all(PersistentVolumeClaim, settled)
    others = (claim for key, claim in claims.items() if key not in settled)
    for claim in sorted(others, key=lambda claim: not claim.spec.volume_name):
        add_claim(cluster, claim)


def _admitted_pods(cluster: Cluster, inventory: Inventory) -> dict[str, Pod]:
    admission, pods, changed = PodAdmission(cluster), inventory.by_key(Pod), {}
    for key, pod in pods.items():
        try:
            if (admitted := admission.admit(pod)) is not pod:
                changed[key] = admitted
        except ValueError as error:
            raise InputError(f"{inventory.locate(pod)}: {error}") from None
    return pods | changed if changed else pods


def _with_hostname(node: Node) -> Node:
    """Gives a hand-written node the hostname label, as a kubelet would.

    Anti-affinity by host does nothing without it.
    """
    if node.admitted or HOSTNAME in node.metadata.labels:
        return node
    return replace(node, metadata=replace(node.metadata, labels=node.metadata.labels | {HOSTNAME: node.name}))


def _tainted_if_down(node: Node) -> Node:
    """Gives a hand-written node that is not Ready the taint that the node lifecycle controller would add."""
    key = _TAINT_FOR_READINESS.get(node.condition("Ready") or "")
    if node.admitted or key is None or Taint(key, "NoSchedule") in node.spec.taints:
        return node
    return replace(node, spec=replace(node.spec, taints=(*node.spec.taints, Taint(key, "NoSchedule"))))
