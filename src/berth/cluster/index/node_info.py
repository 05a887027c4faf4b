"""NodeInfo, as in kube-scheduler: a node with its pods, their requests, and its attach slots."""

from berth.cluster.driver_health import unready_drivers
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape


class SlotUse:
    """How many attach slots of one CSI driver are in use on one node."""

    __slots__ = ("attached", "refused", "taken")

    def __init__(self) -> None:
        self.taken = 0  # unique volumes that a pod here needs or that are still attached
        self.attached = 0  # those of them with a VolumeAttachment
        self.refused = 0  # attachments that failed because the node was at its attach limit


class NodeInfo:
    """What is known under one node name. It exists once any object names the node, so they may arrive in any order."""

    def __init__(self, name: str, row: int) -> None:
        self.name = name
        self.row = row
        self.node: Node | None = None
        self.allocatable: dict[str, int] = {}
        self.attach_limits: dict[str, int | None] | None = None  # None until a CSINode exists
        self.csi_plugins: dict[str, Pod] = {}  # the pods of CSI node plugins, even finished ones
        self.unready_drivers: frozenset[str] = frozenset()  # those whose node plugin is not serving
        self.pods: dict[str, Pod] = {}
        self.shapes: dict[Shape, int] = {}  # how many of those pods have each
        self.requested: dict[str, int] = {}
        self.scored_cpu = 0
        self.scored_memory = 0
        self.slots: dict[str, SlotUse] = {}
        self.attachments: set[str] = set()  # the names of its VolumeAttachments

    @property
    def unused(self) -> bool:
        return (
            self.node is None and self.attach_limits is None and not (self.pods or self.attachments or self.csi_plugins)
        )

    @property
    def working_drivers(self) -> set[str]:
        """The CSI drivers that the CSINode lists, less those whose node plugin is not serving."""
        return (self.attach_limits or {}).keys() - self.unready_drivers

    def free(self, resource: str) -> int:
        return self.allocatable.get(resource, 0) - self.requested.get(resource, 0)

    def has_room(self, requests: dict[str, int]) -> bool:
        allocatable, requested = self.allocatable, self.requested
        for resource, amount in requests.items():
            if allocatable.get(resource, 0) - requested.get(resource, 0) < amount:
                return False
        return True

    def can_attach(self, driver: str, volumes: int) -> bool:
        """Whether the CSI driver works here, and has attach slots for so many more volumes."""
        if not self.attach_limits or driver not in self.attach_limits or driver in self.unready_drivers:
            return False
        limit, use = self.attach_limits[driver], self.slots.get(driver) or SlotUse()
        return not use.refused and (limit is None or limit - use.taken >= volumes)

    def forget_unused(self) -> None:
        """Drops the counts that are zero."""
        self.requested = {name: amount for name, amount in self.requested.items() if amount}
        self.slots = {driver: use for driver, use in self.slots.items() if use.taken}

    def count_csi_plugin(self, key: str, pod: Pod, change: int) -> None:
        if change > 0:
            self.csi_plugins[key] = pod
        else:
            del self.csi_plugins[key]
        self.unready_drivers = unready_drivers(self.csi_plugins.values())

    def count_pod(self, key: str, pod: Pod, change: int) -> None:
        if change > 0:
            self.pods[key] = pod
        else:
            del self.pods[key]
        shape, requested = pod.shape, self.requested
        if alike := self.shapes.get(shape, 0) + change:
            self.shapes[shape] = alike
        else:
            del self.shapes[shape]
        for resource, amount in shape.requests.items():
            requested[resource] = requested.get(resource, 0) + change * amount
        self.scored_cpu += change * shape.scored_cpu
        self.scored_memory += change * shape.scored_memory
