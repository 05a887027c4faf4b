"""Looks up nodes and their labels in the catalog of instance types."""

import re
from collections.abc import Iterable, Mapping

from msgspec import structs

from berth.catalog.instance_type import Catalog, InstanceType
from berth.cluster.image_support import OS
from berth.cluster.state import Cluster
from berth.kube.objects.meta import Labels
from berth.kube.objects.node import INSTANCE_TYPE, REGION, Node
from berth.nodegroups.offering import CAPACITY_TYPE

_EC2_NAME = re.compile(r"[a-z][a-z0-9-]*\.(nano|micro|small|medium|\d*x?large|metal[a-z0-9-]*)")
# In lower case. The labels say how a node is paid for, and each value means spare capacity at a changing price.
_SPOT_LABELS = (
    (CAPACITY_TYPE, "spot"),
    ("eks.amazonaws.com/capacityType", "spot"),
    ("node.kubernetes.io/lifecycle", "spot"),
    ("node-lifecycle", "spot"),
    ("lifecycle", "ec2spot"),
    ("spotinst.io/node-lifecycle", "spot"),
    ("node-role.kubernetes.io/spot-worker", "true"),
    ("machine.openshift.io/interruptible-instance", ""),
    ("cluster.x-k8s.io/interruptible", ""),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
)


def catalog_of(cluster: Cluster) -> Catalog:
    """The catalog that the user gave, or else the bundled EC2 table, which the first call loads."""
    from berth.catalog.bundled import bundled_catalog

    return cluster.catalog or bundled_catalog()


def catalog_estimate_note(cluster: Cluster) -> str | None:
    """What to show beside the catalog's prices if they are estimates, as those of another region are."""
    catalog = catalog_of(cluster)
    regions = {node.metadata.labels.get(REGION, catalog.region) for node in cluster.all(Node).values()}
    is_elsewhere = catalog.region and regions - {catalog.region}
    return structs.replace(catalog, estimated=True).estimate_note if is_elsewhere else catalog.estimate_note


def instance_type_of(cluster: Cluster, labels: Labels, nodes: Iterable[Node] = ()) -> InstanceType | None:
    """The catalog's entry for a Linux node with these labels.

    `nodes` are real nodes like it, or else the cluster's are used. Other clouds have names such as m1.large too, so the
    bundled table applies only if they are not another cloud's.
    """
    return entry_for(types_named(cluster, [labels.get(INSTANCE_TYPE, "")], nodes), labels)


def types_named(cluster: Cluster, names: Iterable[str], nodes: Iterable[Node] = ()) -> dict[str, InstanceType]:
    """The catalog's entries for those of these names that it has. `nodes` is as above."""
    names = {name for name in names if cluster.catalog or _EC2_NAME.fullmatch(name)}
    if not names or not (cluster.catalog or _may_be_aws(nodes or cluster.all(Node).values())):
        return {}
    listed = catalog_of(cluster).by_name
    return {name: listed[name] for name in names if name in listed}


def entry_for(types: Mapping[str, InstanceType], labels: Labels) -> InstanceType | None:
    """The entry for a node with these labels. Another operating system has other reservations and prices."""
    found = types.get(labels.get(INSTANCE_TYPE, ""))
    system = found.labels.get(OS, "linux") if found else None
    return found if labels.get(OS, system) == system else None


def _may_be_aws(nodes: Iterable[Node]) -> bool:
    is_elsewhere = False
    for node in nodes:
        if node.spec.provider_id.startswith("aws:"):
            return True
        is_elsewhere |= bool(node.spec.provider_id)
    return not is_elsewhere


def is_spot(labels: Labels) -> bool:
    return any(key in labels and labels[key].lower() == value for key, value in _SPOT_LABELS)


def catalog_price(cluster: Cluster, labels: Labels, nodes: Iterable[Node] = ()) -> float | None:
    """The catalog's hourly price of a node with these labels. A spot node has none. `nodes` is as above.

    Where it is shown, show `catalog_estimate_note` too.
    """
    found = None if is_spot(labels) else instance_type_of(cluster, labels, nodes)
    return found.price_per_hour if found else None
