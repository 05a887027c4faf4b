"""Explains each node that a rollout has not updated."""

from collections import Counter

from berth.kube.duration import format_duration
from berth.reason import Reason, some_of
from berth.upgrade.context import RolloutContext
from berth.upgrade.result import Blocked
from berth.upgrade.slots import Slots
from berth.upgrade.state import Phase
from berth.upgrade.vendor_starts import disrupted
from berth.upgrade.vendor_verdicts import skip_reasons
from berth.upgrade.verdicts import blockers_of


def not_updated(context: RolloutContext) -> list[Blocked]:
    """The nodes whose drains are stuck, and then those that never started. Failed nodes have their own reasons."""
    names, slots = sorted(context.left), context.free_slots()
    if vendor := context.strategy.vendor:
        blockers = {name: skip_reasons(context, vendor.of(context.left[name].name), name) for name in names}
    else:
        blockers = blockers_of(context, names)
    stuck = [Blocked(name, _why_stuck(context, name)) for name in sorted(context.state.active)]
    return stuck + [Blocked(name, blockers[name] or [_why_not_started(context, name, slots)]) for name in names]


def _why_stuck(context: RolloutContext, node: str) -> list[Reason]:
    state, vendor = context.state, context.strategy.vendor
    reasons = list(dict.fromkeys(context.simulator.budget_blockers(node))) or [_never_recovers(context, node)]
    if not vendor or (pool := state.in_progress[node].pool) not in state.failed_pools:
        return reasons
    # The drain that began first is the one that timed out. The others stopped with it.
    drains = {
        name: each.since
        for name, each in state.active.items()
        if each.pool == pool and each.phase is not Phase.PROVISIONING
    }
    first = min(drains, key=lambda name: (drains[name], name))
    if drains.get(node) != drains[first]:
        return [Reason("not-reached", f"the update of pool {pool} never gets past {first}")]
    message = f"its drain takes over {format_duration(vendor.of(pool).fails_after)}, so the update of {pool} fails"
    reasons = [each for each in reasons if each.code != "no-progress"]
    fix = None if reasons else "Let more of its pods go at once, or empty the node with berth drain first."
    return [*reasons, Reason("update-fails", message, fix=fix)]


def _why_not_started(context: RolloutContext, node: str, slots: Slots) -> Reason:
    state, pool = context.state, context.left[node]
    if reason := state.rollback_reasons.get(node):
        return reason
    if stuck := sorted(name for name, entry in state.active.items() if entry.pool == pool.name):
        return Reason("not-reached", f"the update of pool {pool.name} never gets past {some_of(stuck)}")
    shared = context.exclusive_instances(node)
    if others := sorted(name for name, entry in state.in_progress.items() if shared & entry.exclusive_instances):
        message = f"an operator's pods may lose only one node at a time, and node {others[0]} has not come back"
        return Reason("not-reached", message, f"Node/{others[0]}", "Repair that node first.")
    if not slots.open(pool) or _is_held_by_unready_nodes(context, pool.name):
        message = f"nodes that are already down use up the cap for pool {pool.name} or for the cluster"
        return Reason("cap-used-up", message, fix="Repair those nodes, or raise --max-unavailable or --max-total.")
    return _never_recovers(context, node)


def _is_held_by_unready_nodes(context: RolloutContext, pool: str) -> bool:
    rules = context.strategy.vendor.of(pool).drift if context.strategy.vendor else None
    return rules is not None and rules.opens_at(context.simulator.now, disrupted(context, pool)) is None


def _never_recovers(context: RolloutContext, node: str) -> Reason:
    simulator, fix = context.simulator, "Make room for the evicted pods, or repair those that do not start."
    to_evict = simulator.to_evict(node)
    if short := context.availability.blockers(to_evict.pods, simulator.now):
        return short[0]
    if spent := sorted(key for key in to_evict.by_budget if not simulator.pdbs.allowed(key)):
        message = f"budget {spent[0]} allows no more disruptions, because other pods under it never become ready"
        return Reason("budget-not-recovering", message, f"PodDisruptionBudget/{spent[0]}", fix)
    if workload := context.availability.backlogged_set(to_evict.of_stateful_sets, Counter()):
        return context.availability.reason(workload)
    message = f"the pods of node {node} never all become free to go"
    return Reason("no-progress", message, f"Node/{node}", fix)
