"""Tells which running pods would fit on the same nodes once each is evicted, so that one can be judged for all."""

from collections.abc import Hashable

from berth.cluster.index.node_match import selected
from berth.cluster.state import Cluster
from berth.disruption.reach import bound_volumes, domain_codes
from berth.kube.objects.pod import Pod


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
    return pod.terminating, selected(nodes, pod.shape).item(row), *[domain_codes(nodes, key)[row] for key in keys]


def _volumes(cluster: Cluster, pod: Pod) -> Hashable:
    """Where the pod's volumes reach, if each is a bound claim that nothing else uses. Otherwise the pod's key."""
    found, slots = bound_volumes(cluster, pod), cluster.slots
    if found is None or len(found) != len(slots.volumes_of(pod)):
        return pod.key
    row = cluster.nodes.infos[pod.node_name].row
    for each in found:
        attachments = slots.attached.get(each.volume.id)
        if not each.has_one_user or (attachments and not attachments.only(row)):
            return pod.key
    return tuple((each.volume.id.driver, each.reach) for each in found)
