"""Groups that could not grow from zero for pods with volumes, and groups that are described wrongly."""

from collections.abc import Iterator

from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.storage import StorageClass
from berth.nodegroups.attach_limits import Source, group_drivers
from berth.nodegroups.group import find_groups

_DECLARE = "Declare the limit in a NodeGroup's spec.template.csiDrivers, or in the pool's csi-driver annotation."


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    used = {
        each.driver for each in cluster.all(StorageClass).values() if cluster.volumes.is_csi_driver(each.driver, each)
    }
    for group in find_groups(cluster, None, check_context.now):
        drivers = group_drivers(cluster, group, check_context.now)
        yield from (Finding.of("group-limit-too-high", Severity.WARNING, each) for each in drivers.warnings)
        if group.provided and (error := group.provided.error):
            yield Finding.of("group-unreadable", Severity.WARNING, error)
        if group.scaling_blocker or group.spec.min_size or not group.spec.max_size:
            continue
        if not group.members and (unknown := sorted(filter(drivers.is_unknown, used))):
            message = f"Group {group.name} cannot be sized from zero: its limit for {', '.join(unknown)} is unknown."
            yield Finding("group-limit-unknown", Severity.WARNING, group.ref, message, _DECLARE)
        seen = [
            name for name in sorted(used) if drivers.sources.get(name) is Source.GROUP_NODES and drivers.limits[name]
        ]
        if seen and not group.remembered:
            message = (
                f"Only its nodes show group {group.name}'s limit for {', '.join(seen)}, and it may shrink to none."
            )
            yield Finding("group-limit-unknown", Severity.INFO, group.ref, message, _DECLARE)
