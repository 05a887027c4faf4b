"""The value that a stored object's field gets when Berth cannot take it as written.

Unknown is never "unlimited", "anywhere" or "fine". A field that has no rule here is left out, where that is the safe
side: a toleration then tolerates less, and a label selector of a budget or an anti-affinity covers more pods.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from berth.kube.objects.fleet import FleetWorkload, FleetWorkloadSpec
from berth.kube.objects.machine_api import BaseMachineSet
from berth.kube.objects.meta import END_OF_TIME, ObjectMeta
from berth.kube.objects.node import NodeSpec, Taint
from berth.kube.objects.node_group import DeclaredDriver, NodeGroup, NodeGroupSpec
from berth.kube.objects.openshift import NodePool
from berth.kube.objects.own_kinds import StrictSelector
from berth.kube.objects.pod_spec import LONGEST_GRACE, PodSpec, Resources
from berth.kube.objects.policy import (
    BudgetSpec,
    BudgetStatus,
    LimitRangeItem,
    PodDisruptionBudget,
    PriorityClass,
    RuntimeOverhead,
)
from berth.kube.objects.storage import (
    AttachLimit,
    ClaimResources,
    ClaimSpec,
    CSINodeDriver,
    PersistentVolumeSpec,
    TopologyRequirement,
    TopologyTerm,
    VolumeNodeAffinity,
)
from berth.kube.quantity import LARGEST, Quantity, parse_stored_quantity
from berth.kube.selectors import NOTHING, LabelSelector, NodeSelector, NodeSelectorTerm
from berth.kube.unreadable import not_understood

LEFT_OUT: Any = object()
_AS_WRITTEN: Any = object()


class Place(NamedTuple):
    """A field of a type, or an item of that field's list or map."""

    owner: type[Struct]
    field: str
    is_item: bool = False


_SAFE: dict[Place, Any] = {
    Place(ObjectMeta, "creation_timestamp"): datetime.fromtimestamp(0, UTC),
    Place(ObjectMeta, "deletion_timestamp"): END_OF_TIME,
    Place(NodeSpec, "unschedulable"): True,
    Place(NodeSpec, "taints", is_item=True): Taint("berth.dev/unreadable", "NoSchedule"),
    Place(Taint, "effect"): "NoSchedule",
    Place(NodeSelectorTerm, "match_expressions"): NOTHING,
    Place(NodeSelectorTerm, "match_expressions", is_item=True): NOTHING[0],
    Place(NodeSelectorTerm, "match_fields", is_item=True): NOTHING[0],
    Place(VolumeNodeAffinity, "required"): NodeSelector(),
    Place(TopologyTerm, "match_label_expressions", is_item=True): TopologyRequirement("", ("",)),
    Place(AttachLimit, "count"): 0,
    Place(CSINodeDriver, "allocatable"): AttachLimit(0),
    Place(DeclaredDriver, "attach_limit"): 0,
    Place(NodeGroup, "spec"): NodeGroupSpec(max_size=0),
    Place(NodeGroupSpec, "max_size"): 0,
    Place(StrictSelector, "match_expressions", is_item=True): NOTHING[0],
    Place(PodSpec, "preemption_policy"): "Never",
    Place(PriorityClass, "preemption_policy"): "Never",
    Place(PodDisruptionBudget, "spec"): BudgetSpec(LabelSelector(), max_unavailable=0),
    Place(BudgetSpec, "selector"): LabelSelector(),
    Place(BudgetStatus, "disruptions_allowed"): 0,
    Place(FleetWorkload, "spec"): FleetWorkloadSpec(""),
    Place(FleetWorkloadSpec, "policy_name"): "",
    # A claim then matches only a volume with the same value.
    Place(ClaimSpec, "access_modes", is_item=True): _AS_WRITTEN,
    Place(ClaimSpec, "volume_mode"): _AS_WRITTEN,
    Place(PersistentVolumeSpec, "access_modes", is_item=True): _AS_WRITTEN,
    Place(PersistentVolumeSpec, "volume_mode"): _AS_WRITTEN,
}
_REQUESTS = (Resources, ClaimResources, RuntimeOverhead)


def safe_value(place: Place, kind: Any, written: str | float | None) -> tuple[Any, bool]:
    """The value to use, or LEFT_OUT, and whether it has the same effect as what was written."""
    if kind is Quantity:
        return _safe_quantity(place.owner, written)
    for owner in place.owner.__mro__:
        if (value := _SAFE.get(place._replace(owner=owner), LEFT_OUT)) is not LEFT_OUT:
            return str(written) if value is _AS_WRITTEN else value, False
    bounds = msgspec.inspect.type_info(kind)
    if isinstance(bounds, msgspec.inspect.IntType) and isinstance(written, int):
        if bounds.le is not None and written > bounds.le:
            is_grace = place == Place(PodSpec, "termination_grace_period_seconds")
            return LONGEST_GRACE if is_grace else bounds.le, is_grace
        return bounds.ge, False
    return LEFT_OUT, False


def pause_if_not_understood(found: object) -> None:
    """Pauses a machine pool that has just been decoded, since a guess at its spec could add or delete machines."""
    if isinstance(found, BaseMachineSet) and not_understood(found):
        found.spec.paused = True
    elif isinstance(found, NodePool) and not_understood(found):
        found.spec.paused_until = "true"


def _safe_quantity(owner: type[Struct], written: object) -> tuple[Quantity, bool]:
    try:
        amount = parse_stored_quantity(written)
    except ValueError:
        return LARGEST if owner in _REQUESTS else Quantity(0), False
    # Admission compares with a LimitRange's negative amount as with any other.
    return (amount, True) if amount >= 0 or owner is LimitRangeItem else (Quantity(0), False)
