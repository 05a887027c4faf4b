"""What a running pod's replacement needs of a node besides requests, for code that judges a move without the engine.

Each function gives up on a rule that it cannot state so simply. The caller must then ask the engine.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from berth.cluster.index.arrays import Mask
from berth.cluster.index.node_table import NodeTable
from berth.cluster.index.sparse_counter import SparseCounter
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolumeClaim


class Storage(NamedTuple):
    """What a pod's volumes need of a node."""

    reach: Hashable = ()  # equal for volumes that the same nodes can reach
    drivers: tuple[str, ...] = ()  # the CSI driver of each volume, or an empty string


NO_STORAGE = Storage()


def needs_engine(cluster: Cluster, pod: Pod) -> bool:
    """Whether the pod has a rule that nothing here covers, such as a device or a host port."""
    shape = cluster.as_filtered(pod)
    has_devices = pod.own_claims or shape.spec.resource_claims or shape.extended_resources
    return bool(has_devices or shape.host_ports or shape.pod_group or pod.pinned_to or pod.refusal)


def own_storage(cluster: Cluster, pod: Pod, row: int) -> Storage | None:
    """None unless each volume is a bound claim, and no other running pod could hold the pod to its row by using it."""
    reach, drivers = [], []
    for source in pod.volumes:
        key = pod.claim_key(source) if source.persistent_volume_claim else None
        claim = cluster.get(PersistentVolumeClaim, key) if key else None
        if not (claim and claim.bound and (volume := cluster.volumes.volume_of(claim))):
            return None
        if claim.status.phase == "Lost" or claim.metadata.deletion_timestamp:
            return None
        users = cluster.slots.mounted.get(volume_id := volume.id)
        is_shared = "ReadWriteMany" in claim.spec.access_modes and "ReadWriteMany" in volume.spec.access_modes
        if not (is_shared or (users and users.only(row))):
            return None
        reach.append((volume.node_selector, *volume.metadata.labels.items()))
        drivers.append(volume_id.driver)
    return Storage(tuple(reach), tuple(drivers))


def able_to_attach(nodes: NodeTable, driver: str, volumes: int) -> Mask:
    """The nodes on which the CSI driver works, and has attach slots for so many more volumes."""
    columns = nodes.columns.driver(driver)
    able = columns.listed & (columns.free >= volumes)
    if columns.unready_on or columns.refusing_on:
        able[[*columns.unready_on, *columns.refusing_on]] = False
    return able


def avoided_by(cluster: Cluster, nodes: NodeTable, pod: Pod) -> list[SparseCounter] | None:
    """The pods that it must not share a node with. None if it has affinity, or must avoid more than their nodes."""
    occupancy = cluster.occupancy
    against = occupancy.terms_selecting(pod)
    if not (against or pod.shape.terms):
        return []
    terms = [(term, owners) for term, owners in against if term.forbids]
    for term in pod.shape.terms:
        if not term.weight:
            if term.attracts or term.query.namespace_selector is not None:
                return None
            terms.append((term, occupancy.matching_pods(term.query)))
    by_node = all(_is_per_node(nodes, term.topology_key) for term, _ in terms)
    return [pods for _, pods in terms] if by_node else None


def _is_per_node(nodes: NodeTable, key: str) -> bool:
    """Whether no two nodes share a value of the label."""
    return nodes.label_memo(
        (_is_per_node, key), lambda: bool(np.bincount(nodes.label(key).codes)[1:].max(initial=0) <= 1)
    )
