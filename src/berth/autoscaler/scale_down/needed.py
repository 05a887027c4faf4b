"""The nodes that a plan counts on, and that scale-down must therefore leave out."""

from collections.abc import Collection

from berth.autoscaler.result import Plan
from berth.nodegroups.group import Group
from berth.reason import Reason


def needed_by(plan: Plan, groups: list[Group], booting: Collection[str]) -> dict[str, Reason]:
    """Why each node that the plan counts on must stay, by the node's name."""
    needed = {}
    growing = {entry.group for entry in plan.scale_up}
    awaiting_limits = {
        each.object for entry in plan.pending for each in entry.reasons if each.code == "attach-limit-unknown"
    }
    for group in groups:
        for node in group.staying:
            if node.name in booting and node.name not in group.boot_timed_out:
                needed[node.name] = Reason("node-booting", "it is still booting", node.ref)
            elif group.name in growing or group.upcoming:
                needed[node.name] = Reason("group-growing", f"group {group.name} is growing", group.ref)
            elif group.ref in awaiting_limits:
                needed[node.name] = Reason("node-needed", "pods wait for it to report its attach limits", node.ref)
    waiting = [(entry.pod, entry.owner, entry.node) for entry in plan.placements]
    waiting += [(entry.pod, entry.owner, entry.expected_node) for entry in plan.pending if entry.expected_node]
    return needed | {
        node: Reason("node-needed", f"pod {pod} is to go there", f"Pod/{pod}")
        for pod, owner, node in waiting
        if not (owner or "").startswith("DaemonSet/")
    }


def unsettled_in(plan: Plan, groups: list[Group], booting: Collection[str]) -> list[str]:
    """The names of booting, upcoming and planned nodes. No running pod is moved to one, since it may never be ready."""
    added = (name for entry in plan.scale_up for name in entry.nodes)
    return [*booting, *added, *(name for group in groups for name in group.upcoming)]
