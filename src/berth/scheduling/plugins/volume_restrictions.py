"""Volumes that cannot be shared: between pods, or between nodes."""

from collections.abc import Iterator

from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection

_DISK_CONFLICT = Reason("disk-conflict", "node(s) had no available disk")
_ONE_POD = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)
_ONE_NODE = "node(s) unavailable due to a ReadWriteOnce volume in use on another node"
_ONE_NODE_FIX = "Give each pod its own claim, or use a ReadWriteMany volume."


def reject_between_pods(state: CycleState) -> Iterator[Rejection]:
    nodes, cluster = state.nodes, state.cluster
    for volume in state.pod.volumes:
        for disk in volume.inline_disks():
            for other_read_only in (False,) if disk.read_only else (False, True):
                if users := cluster.occupancy.disks.get(disk._replace(read_only=other_read_only)):
                    yield Rejection(nodes.marking(users.rows), _DISK_CONFLICT, resolvable=True)
    for claim, volume_id in state.volumes.ids:
        if "ReadWriteOncePod" in claim.spec.access_modes and (users := cluster.slots.mounted.get(volume_id)):
            reason = Reason("read-write-once-pod", _ONE_POD, claim.ref)
            yield Rejection(nodes.present, reason, resolvable=nodes.marking(users.rows))


def reject_between_nodes(state: CycleState) -> Iterator[Rejection]:
    """Stricter than kube-scheduler, which lets the second pod fail later with a Multi-Attach error."""
    nodes, cluster = state.nodes, state.cluster
    for claim, volume_id in state.volumes.ids:
        if users := cluster.slots.mounted.get(volume_id):
            volume = cluster.volumes.volume_of(claim)
            # It is the volume's modes that the attach controller goes by.
            if set((volume and volume.spec.access_modes) or claim.spec.access_modes) == {"ReadWriteOnce"}:
                reason = Reason("read-write-once", _ONE_NODE, claim.ref, _ONE_NODE_FIX)
                yield Rejection(~nodes.marking(users.rows), reason)
    for source in state.pod.volumes:
        if (disk := source.single_node_disk()) and (users := cluster.slots.mounted.get(disk)):
            yield Rejection(~nodes.marking(users.rows), Reason("read-write-once", _ONE_NODE, fix=_ONE_NODE_FIX))
