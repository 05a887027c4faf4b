"""Why each node that a rollout has not updated is where it is."""

from berth.disruption.policy import budget_blockers
from berth.kube.objects.node import Node
from berth.reason import Reason, some_of
from berth.upgrade.drain_simulator import DrainSimulator
from berth.upgrade.result import Blocked
from berth.upgrade.rollout import Rollout
from berth.upgrade.state import Slots


def leftovers(rollout: Rollout) -> list[Blocked]:
    """Stuck drains first."""
    stuck = [Blocked(node, _why_stuck(rollout, node)) for node in sorted(rollout.state.in_progress)]
    slots = rollout.state.free_slots()
    return stuck + [Blocked(node, _why_left(rollout, node, slots)) for node in sorted(rollout.state.left)]


def _why_stuck(rollout: Rollout, node: str) -> list[Reason]:
    simulator, entry = rollout.simulator, rollout.state.in_progress[node]
    pods = entry.drain.staying() if entry.drain else []
    reasons = [reason for pod in pods for reason in budget_blockers(simulator.cluster, simulator.pdbs, pod)]
    reasons = list(dict.fromkeys(reasons)) or [_never_recovers(simulator, node)]
    if entry.pool in rollout.failed_pools:
        reasons.append(Reason("update-fails", f"the update of pool {entry.pool.name} fails when a drain times out"))
    return reasons


def _why_left(rollout: Rollout, node: str, slots: Slots) -> list[Reason]:
    simulator, state = rollout.simulator, rollout.state
    pool = state.left[node]
    if rollout.profile.vendor:
        reasons = simulator.node_blockers(simulator.cluster.all(Node)[node])
    else:
        reasons = simulator.blockers(node, rollout.settings, pool)
    if reasons:
        return reasons
    if pods := rollout.stuck_on.get(node):
        message = f"its drain made no progress and was rolled back; these pods would not leave: {some_of(pods)}"
        return [
            Reason(
                "drain-rolled-back",
                message,
                f"Pod/{pods[0]}",
                "See what holds them: a webhook, a finalizer, or a toleration of the cordon.",
            )
        ]
    if stuck := sorted(name for name, entry in state.in_progress.items() if entry.pool is pool):
        return [Reason("not-reached", f"the update of pool {pool.name} never gets past {some_of(stuck)}")]
    if not slots.open(pool):
        message = f"nodes that are already down use up the cap for pool {pool.name} or for the cluster"
        return [Reason("cap-used-up", message, fix="Repair those nodes, or raise --max-unavailable or --max-total.")]
    return [_never_recovers(simulator, node)]


def _never_recovers(simulator: DrainSimulator, node: str) -> Reason:
    spent = sorted(key for key in simulator.to_evict(node).by_budget if not simulator.pdbs.allowed(key))
    fix = "Make room for the evicted pods, or repair those that do not start."
    if not spent:
        return Reason("no-progress", f"node {node} has pods that never become free to go", f"Node/{node}", fix)
    message = f"budget {spent[0]} stays spent, because pods evicted earlier never become ready"
    return Reason("budget-not-recovering", message, f"PodDisruptionBudget/{spent[0]}", fix)
