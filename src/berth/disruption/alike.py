"""Tells which running pods would fit on the same nodes once each is evicted, so that one can be judged for all."""

from collections.abc import Hashable

import numpy as np

from berth.cluster.index.node_match import selected
from berth.cluster.index.node_table import NodeTable
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolumeClaim

_ALONE = -1  # stands for any topology domain of a single node


def eviction_class(cluster: Cluster, pod: Pod) -> Hashable:
    """Equal for two pods if their replacements fit on the same nodes, apart from the two that they run on.

    That holds if no other pod on either node matters to its pod affinity or spread.
    """
    meta, shape = pod.metadata, cluster.as_filtered(pod)
    if pod.own_claims or pod.refusal or pod.pinned_to or pod.nominated_node or cluster.nominees:
        return pod.key
    crosses_nodes = shape.terms or shape.spec.topology_spread_constraints
    return (
        pod.shape,
        (owner := meta.controller) and (owner.api_version, owner.kind, owner.name),
        _domains(cluster, pod) if crosses_nodes else (),
        _volumes(cluster, pod) if pod.volumes else (),
        *meta.labels.items(),
    )


def _domains(cluster: Cluster, pod: Pod) -> Hashable:
    nodes, shape = cluster.nodes, cluster.as_filtered(pod)
    keys = [each.topology_key for each in shape.terms] + [
        each.topology_key for each in shape.spec.topology_spread_constraints
    ]
    row = nodes.infos[pod.node_name].row
    return pod.terminating, selected(nodes, pod.shape).item(row), *[_domain_codes(nodes, key)[row] for key in keys]


def _domain_codes(nodes: NodeTable, key: str) -> list[int]:
    def compute() -> list[int]:
        codes = nodes.label(key).codes
        found: list[int] = np.where((np.bincount(codes)[codes] == 1) & (codes > 0), _ALONE, codes).tolist()
        return found

    return nodes.label_memo((_domain_codes, key), compute)


def _volumes(cluster: Cluster, pod: Pod) -> Hashable:
    """Where the pod's volumes reach, if each is a bound claim that nothing else uses. Otherwise the pod's key."""
    row, found = cluster.nodes.infos[pod.node_name].row, []
    for source in pod.volumes:
        claim = cluster.get(PersistentVolumeClaim, pod.claim_key(source) or "")
        if not (source.persistent_volume_claim and claim and claim.bound and claim.status.phase != "Lost"):
            return pod.key
        if claim.metadata.deletion_timestamp or not (volume := cluster.volumes.volume_of(claim)):
            return pod.key
        users, attachments = cluster.slots.mounted.get(volume.id), cluster.slots.attached.get(volume.id)
        if not (users and users.only(row)) or (attachments and not attachments.only(row)):
            return pod.key
        found.append((volume.id.driver, volume.node_selector, *volume.metadata.labels.items()))
    return tuple(found) if len(pod.volumes) == len(cluster.slots.volumes_of(pod)) else pod.key
