"""The nodes that scale-down would remove, and those that it keeps."""

from dataclasses import dataclass, field

from berth.nodegroups.group import Group
from berth.reason import Reason


@dataclass
class ScaleDownPlan:
    removable: dict[str, dict[str, str]] = field(default_factory=dict)  # by node, where each of its pods goes
    together: dict[str, set[str]] = field(default_factory=dict)  # by node, the pods to evict all at once
    kept: dict[str, list[Reason]] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)  # of the nodes in either
