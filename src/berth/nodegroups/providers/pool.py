"""The one interface to a machine API: an object whose replicas can be set, and the Machines under it."""

import zlib
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from berth.kube.objects.machine_api import BaseMachine, MachineApiObject
from berth.kube.objects.meta import Labels
from berth.kube.objects.node import Taint
from berth.kube.quantity import ResourceList
from berth.reason import Reason

OWN_MARK = "berth"  # the value of a delete-machine annotation that Berth wrote


@dataclass
class Offer:
    """What a new node is said to be like, for use while there is none to copy."""

    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    allocatable: ResourceList = field(default_factory=dict)
    limits: dict[str, int | None] | None = None  # by driver, where None is unlimited
    infrastructure: str = ""  # changes when the kind of machine does

    @property
    def fingerprint(self) -> str:
        return f"{zlib.crc32(msgspec.json.encode(self, enc_hook=int, order='sorted')):08x}"


@dataclass
class Options:
    """What the pool's annotations say about scaling it. Times are in seconds."""

    min_size: int | None = None
    max_size: int | None = None
    provision_timeout: float | None = None
    unneeded_time: float | None = None
    removable_below: float | None = None  # a share of the node in use


@dataclass(eq=False)
class MachinePool:
    name: str
    target: MachineApiObject  # its /scale is what gets written
    replicas: int
    cluster: tuple[str, str]  # a namespace and a name; a management cluster holds the pools of many
    machines: list[BaseMachine]
    delete_keys: tuple[str, ...]  # the annotations that make a Machine the next to go
    aliases: set[str] = field(default_factory=set)  # other names by which its nodes call it
    offer: Offer = field(default_factory=Offer)
    options: Options = field(default_factory=Options)
    hold: Reason | None = None
    managed_by: str | None = None  # another autoscaler, where the object itself says so
    paused_until: datetime | None = None
    is_a_guess: bool = False  # nothing shows that it makes this cluster's nodes
    machines_are_known: bool = True

    @property
    def standing(self) -> list[BaseMachine]:
        """Those that count toward its replicas."""
        return [machine for machine in self.machines if not machine.metadata.deletion_timestamp]

    @property
    def marked(self) -> list[BaseMachine]:
        """Those that Berth has chosen to go, and that their controller has yet to delete."""
        return [
            machine for machine in self.standing if machine.metadata.annotations.get(self.delete_keys[0]) == OWN_MARK
        ]

    def unsafe_to_shrink(self) -> str | None:
        """Why fewer replicas might take another Machine than the one that Berth marks."""
        standing = self.standing
        if len({owner.name for machine in standing if (owner := machine.metadata.controller)}) > 1:
            return "it is rolling out a change"
        for machine in standing:
            if any(machine.metadata.annotations.get(key, OWN_MARK) != OWN_MARK for key in self.delete_keys):
                return f"someone else has marked {machine.ref} for deletion"
        return None

    @property
    def is_steady(self) -> bool:
        """Whether its controller has caught up, and would now delete a marked Machine first."""
        caught_up = not self.marked and (len(self.standing) == self.replicas or not self.machines)
        return caught_up and not self.unsafe_to_shrink()
