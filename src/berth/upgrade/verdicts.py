"""Says why nodes of an upgrade cannot drain, however long the upgrade waits for their budgets."""

from collections.abc import Collection

from berth.disruption.drain_simulator import DrainSimulator, down_together
from berth.disruption.eviction_runs import eviction_runs
from berth.disruption.policy import Fate
from berth.kube.objects.node import Node
from berth.kube.well_known import UPGRADE, drain_owner
from berth.reason import Reason
from berth.upgrade.context import RolloutContext
from berth.upgrade.operator_reasons import expected_reactions
from berth.upgrade.pools import is_down

_MANY_NODES = 100  # to judge, from which it pays to count by workload first


def blockers_of(context: RolloutContext, names: Collection[str]) -> dict[str, list[Reason]]:
    """For each of these nodes that have yet to start, what blocks it as the cluster stands. Empty if nothing does."""
    simulator, cluster = context.simulator, context.cluster
    fates = {name: context.settings.fate(context.left[name].max_surge) for name in names}
    simulator.read_before_moving(set(names))
    found = {
        name: [
            *(down_reasons(cluster.all(Node)[name]) if name in context.down else ()),
            *simulator.policy_blockers(name, fate),
            *simulator.budget_blockers(name),
            *context.availability.order_blockers(simulator.to_evict(name).of_stateful_sets),
        ]
        for name, fate in fates.items()
    }
    runs = eviction_runs(cluster) if len(names) > max(_MANY_NODES, len(cluster.all(Node)) / 2) else None
    with cluster.what_if():
        reservations, left = context.reserve(), frozenset(context.left)
        in_doubt = fates.keys() if runs is None else reservations.nodes_in_doubt(names, runs)
        for name, fate in fates.items():
            if not (name in in_doubt or fate.ends_its_service):
                continue
            removal = reservations.outcome(name, fate, left if fate.ends_its_service else ())
            reasons = simulator.removal_blockers(removal, fate)
            # A budget that another reason names already would only be listed a second time.
            named = {each.object for each in found[name]}
            found[name] += [
                each for each in reasons if not (each.object in named and each.code == "pinned-past-budget")
            ]
    return {name: list(dict.fromkeys(reasons)) for name, reasons in found.items()}


def waits_of(simulator: DrainSimulator, node: str) -> list[Reason]:
    """One reason for each budget that does not let all the node's pods go at once."""
    by_operators = {each.object: each for each in expected_reactions(simulator, node)}
    started_first = {
        key: Reason("starts-first", f"pod {pod.key} is evicted once its replacement is ready elsewhere", pod.ref)
        for pod in filter(simulator.start_first.applies, simulator.to_evict(node).pods)
        for key in simulator.pdbs.of(pod)
    }
    return [
        by_operators.get(ref := f"PodDisruptionBudget/{key}")
        or started_first.get(key)
        or Reason("budget-waits", f"budget {key} lets {allowed} of its {count} pods here go now", ref)
        for key, count in sorted(simulator.to_evict(node).by_budget.items())
        if (allowed := simulator.pdbs.allowed(key)) < count
    ]


def judge_started(context: RolloutContext, name: str, fate: Fate) -> tuple[list[Reason], set[str]]:
    """For a node that is not left to the picker: what blocks it but budgets, and the pods to evict all at once."""
    simulator = context.simulator
    simulator.read_before_moving({name})
    with context.cluster.what_if(), context.reserve(to_judge=[name]).trial(name, fate) as (_, removal):
        reasons = simulator.policy_blockers(name, fate) + simulator.removal_blockers(removal, fate)
    return reasons, {pod.key for pod in down_together(removal, fate)}


def down_reasons(node: Node) -> list[Reason]:
    fix = "Berth undoes only its own cordons. Repair or uncordon it, or update it by hand."
    if (owner := drain_owner(node) or "").startswith(UPGRADE):
        fix = f"Berth's {owner} cordoned it. Continue that with the same command, or run `berth cleanup`."
    state = "cordoned" if node.spec.unschedulable else "not ready"
    return [Reason("node-down", f"node {node.name} is already {state}", node.ref, fix)] if is_down(node) else []
