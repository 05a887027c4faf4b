"""What is known about the CSI drivers that a group's next node will have."""

from dataclasses import dataclass, field

from berth.cluster.state import Cluster
from berth.kube import volume_sources
from berth.kube.node import ZONE, Node
from berth.kube.storage import CSINode
from berth.reason import Reason
from berth.scale.groups import Group

_KNOWN_ZONE_KEYS = {
    volume_sources.AWS_EBS: "topology.ebs.csi.aws.com/zone",
    volume_sources.AZURE_DISK: "topology.disk.csi.azure.com/zone",
    volume_sources.CINDER: "topology.cinder.csi.openstack.org/zone",
    volume_sources.GCE_PD: "topology.gke.io/zone",
}


@dataclass
class GroupDrivers:
    limits: dict[str, int | None] = field(default_factory=dict)  # None is unlimited
    without_limit: set[str] = field(default_factory=set)  # declared, but with no limit given or seen
    complete: bool = False  # whether a driver that is not named here can be taken to be absent
    warnings: list[Reason] = field(default_factory=list)

    def is_unknown(self, driver: str) -> bool:
        return driver not in self.limits and (driver in self.without_limit or not self.complete)


def group_drivers(cluster: Cluster, group: Group) -> GroupDrivers:
    """A declared limit, or else the lowest that any of the group's nodes reports."""
    drivers = GroupDrivers()
    for node in group.members:
        for name, limit in (cluster.nodes.infos[node.name].attach_limits or {}).items():
            drivers.limits[name] = min((n for n in (limit, drivers.limits.get(name)) if n is not None), default=None)
    declared = group.spec.template.csi_drivers
    drivers.complete = declared is not None or bool(drivers.limits)
    for driver in declared or ():
        seen = drivers.limits.get(driver.name)
        if driver.attach_limit is None and not driver.unlimited:
            drivers.without_limit.add(driver.name)
            continue
        drivers.limits[driver.name] = driver.attach_limit
        if seen is not None and (driver.attach_limit is None or driver.attach_limit > seen):
            message = (
                f"Group {group.name} declares more slots of {driver.name} than the {seen} that a node of it reports."
            )
            fix = "Lower its attachLimit, or this plan may buy too few nodes."
            drivers.warnings.append(Reason("declared-limit-too-high", message, group.ref, fix))
    return drivers


def zone_keys(cluster: Cluster) -> dict[str, set[str]]:
    """For each driver, the labels of its own in which it repeats a node's zone."""
    keys = {driver: {key} for driver, key in _KNOWN_ZONE_KEYS.items()}
    for name, csi_node in cluster.all(CSINode).items():
        node = cluster.get(Node, name)
        labels = node.metadata.labels if node else {}
        for driver in csi_node.spec.drivers or () if ZONE in labels else ():
            repeating = (key for key in driver.topology_keys or () if labels.get(key) == labels[ZONE])
            keys.setdefault(driver.name, set()).update(repeating)
    return keys
