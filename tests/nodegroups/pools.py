"""Groups, and nodes that belong to them."""

from tests.builders import EBS, ZONE, csi_node, node, node_group, pod

SLOTS = ({"name": EBS, "attachLimit": 5},)


def group(name="g", cpu=4, zone=None, drivers=SLOTS, template=None, **spec):
    """Declares all that is needed to grow from zero."""
    declared = {"allocatable": {"cpu": cpu, "memory": f"{4 * cpu}Gi"}, "labels": {ZONE: zone} if zone else {}}
    return node_group(name, declared | ({} if drivers is None else {"csiDrivers": drivers}) | (template or {}), **spec)


def full_member(name, pool="g", cpu=4, limit=5, labels=None, **fields):
    """A node with no CPU left."""
    member = node(name, cpu, labels=({"pool": pool} if pool else {}) | (labels or {}), **fields)
    return [member, csi_node(name, limit), pod(f"filler-{name}", on=name, cpu=cpu)]
