"""What a rollout asks of whoever drives it."""

from dataclasses import dataclass

from berth.kube.objects.pod import Pod


@dataclass(frozen=True)
class SoftTaint:
    """Make the scheduler prefer other nodes until this one is updated."""

    node: str


@dataclass(frozen=True)
class Provision:
    """Add the node's successor, and then call `Rollout.provisioned`."""

    node: str


@dataclass(frozen=True)
class Cordon:
    node: str


@dataclass(frozen=True)
class Evict:
    pod: Pod
    forced: bool = False  # past its budget, which only a model of a vendor's updater ever asks for


@dataclass(frozen=True)
class Update:
    """The node is empty. Update it, or remove it if it has a successor, and then call `Rollout.updated`."""

    node: str
    has_successor: bool


@dataclass(frozen=True)
class RollBack:
    """Uncordon it as it is."""

    node: str


Instruction = SoftTaint | Provision | Cordon | Evict | Update | RollBack
