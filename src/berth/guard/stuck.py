"""Finds pods that are bound to a node which cannot attach their volumes."""

from collections import Counter
from collections.abc import Iterable

from berth.cluster.index.node_info import NodeInfo
from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import VolumeAttachment
from berth.kube.objects.volume_sources import VolumeId
from berth.kube.objects.workloads import Job, Scalable
from berth.kube.well_known import is_virtual
from berth.reason import Reason


def stuck_pods(cluster: Cluster, starting: Iterable[Pod]) -> list[tuple[Pod, Reason]]:
    """The stuck ones among bound pods that have not started. On a full node only the newest, in excess, are stuck."""
    stuck = []
    counted: Counter[tuple[str, str]] = Counter()
    attached: set[tuple[str, VolumeId]] | None = None
    for pod in sorted(starting, key=lambda pod: (pod.created, pod.key), reverse=True):
        info = cluster.nodes.infos[pod.node_name]
        limits, volumes = info.attach_limits or {}, cluster.slots.volumes_of(pod)
        if absent := absent_drivers(cluster, pod):
            message = f"node {info.name} does not list CSI driver {absent[0]}"
            stuck.append((pod, Reason("csi-driver-absent", message, f"Node/{info.name}")))
            continue
        if unready := unready_drivers_of(cluster, pod):
            message = f"node {info.name} has no ready pod of CSI driver {unready[0]}"
            stuck.append((pod, Reason("csi-driver-unready", message, f"Node/{info.name}")))
            continue
        for driver in sorted(_drivers_of(cluster, pod) & info.slots.keys() & limits.keys()):
            if counted[info.name, driver] >= _excess(info, driver):
                continue
            attached = _attached(cluster) if attached is None else attached
            if waiting := [each for each in volumes if each.driver == driver and (info.name, each) not in attached]:
                counted[info.name, driver] += len(waiting)
                message = f"node {info.name} is past its attach limit for {driver}"
                stuck.append((pod, Reason("attach-slots-full", message, f"Node/{info.name}")))
                break
    return stuck


def is_starting(pod: Pod) -> bool:
    """Whether a pod that is on a node has yet to mount its volumes."""
    return bool(pod.volumes) and not (pod.started or pod.terminating)


class Suspects:
    """Keeps track of the pods that may be stuck. It looks again only at the nodes that have changed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._with_suspects: set[NodeInfo] = set()
        self._csi_drivers: set[str] = set()

    def nodes_to_check(self) -> set[NodeInfo]:
        """Call `on` for each. The others have no such pods."""
        cluster, nodes = self._cluster, self._cluster.nodes
        due, self._with_suspects = self._with_suspects, set()
        nodes.kept_current(self, lambda: None, lambda _, rows: due.update(nodes.each(rows)))
        # An object that is on no node, such as a CSIDriver, can show a provisioner to be a CSI driver.
        drivers = set(filter(cluster.volumes.is_csi_driver, nodes.columns.known_drivers))
        if drivers != self._csi_drivers:
            self._csi_drivers = drivers
            due.update(nodes.infos.values())
        return due

    def on(self, info: NodeInfo) -> list[Pod]:
        found = [pod for pod in info.pods.values() if is_starting(pod) and may_be_stuck(self._cluster, pod)]
        if found:
            self._with_suspects.add(info)
        return found


def may_be_stuck(cluster: Cluster, pod: Pod) -> bool:
    """A quick test that is true for every pod that could change the result of `stuck_pods`."""
    info = cluster.nodes.infos[pod.node_name]
    is_past_limit = any(_excess(info, driver) for driver in info.slots)
    return is_past_limit or bool(info.unready_drivers or absent_drivers(cluster, pod))


def _excess(info: NodeInfo, driver: str) -> int:
    use, limit = info.slots[driver], (info.attach_limits or {}).get(driver)
    return max(use.refused, 0 if limit is None else use.taken - limit)


def absent_drivers(cluster: Cluster, pod: Pod) -> list[str]:
    """The CSI drivers that a bound pod needs and that its node's CSINode does not list."""
    info = cluster.nodes.infos[pod.node_name]
    absent = sorted(_drivers_of(cluster, pod) - (info.attach_limits or {}).keys())
    # A virtual node's platform mounts volumes itself.
    return absent if absent and info.node and not is_virtual(info.node) else []


def unready_drivers_of(cluster: Cluster, pod: Pod) -> list[str]:
    """The CSI drivers that a bound pod needs and whose node plugin on its node is not ready."""
    info = cluster.nodes.infos[pod.node_name]
    return sorted(_drivers_of(cluster, pod) & info.unready_drivers) if info.node and info.unready_drivers else []


def _drivers_of(cluster: Cluster, pod: Pod) -> set[str]:
    claimed = (volume.driver for volume in cluster.slots.volumes_of(pod))
    return {volume.csi.driver for volume in pod.volumes if volume.csi} | set(
        filter(cluster.volumes.is_csi_driver, claimed)
    )


def will_be_recreated(cluster: Cluster, pod: Pod) -> bool:
    """Whether a controller would replace the pod, once evicted, with one that a scheduler can place elsewhere.

    A DaemonSet's pod, or one whose template names a node, would come back to the same node.
    """
    owner = controller_of(cluster, pod)
    if owner is None or owner.metadata.deletion_timestamp or owner.spec.template.spec.node_name:
        return False
    if isinstance(owner, Job):
        # An evicted pod counts as a failure, and rules of the Job's own could make that one final.
        own_rules = owner.spec.pod_failure_policy is not None or owner.spec.backoff_limit_per_index is not None
        return not own_rules and owner.status.failed < owner.spec.backoff_limit
    return isinstance(owner, Scalable)


def _attached(cluster: Cluster) -> set[tuple[str, VolumeId]]:
    attachments = cluster.all(VolumeAttachment).values()
    return {(each.spec.node_name, cluster.volumes.attachment_id(each)) for each in attachments if each.status.attached}
