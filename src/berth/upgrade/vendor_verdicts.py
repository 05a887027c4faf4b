"""Says why another product's updater would pass over a node, wait on it, or fail at it."""

from collections.abc import Iterator

from msgspec.structs import replace

from berth.disruption.pdb_blockers import budget_blockers
from berth.kube.duration import format_duration
from berth.kube.objects.node import Node
from berth.kube.well_known import DO_NOT_DISRUPT, is_set_by_user
from berth.reason import Reason
from berth.upgrade.context import RolloutContext
from berth.upgrade.drift import DriftRules
from berth.upgrade.operator_reasons import expected_reactions
from berth.upgrade.vendor import Vendor
from berth.upgrade.vendor_starts import drift_fate, passes_over
from berth.upgrade.verdicts import down_reasons, waits_of

_DRAIN_IT_FIX = "Or, if two copies may run at once, empty the node with berth drain --start-first."


def vendor_reasons(context: RolloutContext, vendor: Vendor, name: str) -> tuple[list[Reason], list[Reason]]:
    """For a node that has yet to start, as the cluster stands: what blocks it, and what it only waits for."""
    simulator = context.simulator
    blockers, waits = skip_reasons(context, vendor, name), waits_of(simulator, name)
    if vendor.forces_after is not None:
        after = format_duration(vendor.forces_after)
        held = dict.fromkeys([*simulator.budget_blockers(name), *_protected_pods(context, vendor, name)])
        forced = [replace(each, message=f"{each.message}, so the pod is deleted after {after}") for each in held]
        named = {each.object for each in forced}
        waits = forced + [each for each in waits if each.object not in named]
    elif not vendor.drift:
        blockers += map(_advising_the_controller, simulator.budget_blockers(name))
    if vendor.fails_after is not None:
        blockers += _slow_pods(context, name, vendor.fails_after)
    if (rules := vendor.drift) and (opens := rules.opens_at(simulator.now)) and opens > simulator.now:
        message = f"a scheduled budget of its NodePool allows no drift until {opens:%a %Y-%m-%d %H:%M} UTC"
        waits.append(Reason("drift-scheduled", message, rules.ref))
    return list(dict.fromkeys(blockers)), waits


def skip_reasons(context: RolloutContext, vendor: Vendor, name: str) -> list[Reason]:
    """Why the node's updater would never start to drain it."""
    node = context.cluster.all(Node)[name]
    if passes_over(vendor, node):
        fix = "Repair or delete it first; Berth does not predict what its updater makes of it."
        return [replace(each, fix=fix) if vendor.takes_cordoned else each for each in down_reasons(node)]
    if vendor.paused:
        return [vendor.paused]
    return list(dict.fromkeys(_karpenter_skips(context, vendor, vendor.drift, node))) if vendor.drift else []


def _advising_the_controller(reason: Reason) -> Reason:
    """A flag of Berth's does nothing to a platform's drain."""
    advice = "install the start-first controller; --start-first shows what it would do."
    return replace(reason, fix=reason.fix and reason.fix.replace("use --start-first.", advice))


def _karpenter_skips(context: RolloutContext, vendor: Vendor, rules: DriftRules, node: Node) -> Iterator[Reason]:
    simulator = context.simulator
    if rules.opens_at(simulator.now) is None:
        message = f"the disruption budgets of NodePool {context.left[node.name].name} never allow a drifted node to go"
        yield Reason("drift-not-allowed", message, rules.ref, "Let its budgets allow the reason Drifted.")
    if is_set_by_user(node, DO_NOT_DISRUPT):
        message = f"Karpenter skips node {node.name}, which has {DO_NOT_DISRUPT}=true"
        yield Reason("do-not-disrupt", message, node.ref, "Remove the annotation.")
    if isinstance(at_limit := drift_fate(context, rules, node.name), Reason):
        yield at_limit
    if not vendor.needs_open_budgets:
        return
    yield from _protected_pods(context, vendor, node.name)
    # Karpenter neither taints nor evicts here, so no operator and no start-first controller sees a drain.
    for pod in simulator.to_evict(node.name).pods:
        movable = simulator.start_first.applies(pod) or simulator.start_first.would_help(pod)
        for each in budget_blockers(context.cluster, simulator.pdbs, pod):
            fix = f"{each.fix} {_DRAIN_IT_FIX}" if movable else each.fix
            yield replace(each, message=f"{each.message}, so Karpenter never starts the drain", fix=fix)
    for each in expected_reactions(simulator, node.name):
        message = f"{each.message}, but Karpenter starts no drain while the budget allows nothing"
        yield Reason("budget-allows-nothing", message, each.object, "Empty the node with berth drain.")


def _protected_pods(context: RolloutContext, vendor: Vendor, name: str) -> Iterator[Reason]:
    for pod in context.simulator.to_evict(name).pods:
        if vendor.spares(pod, context.simulator.now):
            message = f"pod {pod.key} has {DO_NOT_DISRUPT}={pod.metadata.annotations[DO_NOT_DISRUPT]}"
            fix = "Karpenter takes the node once the pod has finished, or the annotation is removed."
            yield Reason("do-not-disrupt", message, pod.ref, fix)


def _slow_pods(context: RolloutContext, name: str, limit: float) -> Iterator[Reason]:
    for pod in context.simulator.to_evict(name).pods:
        if pod.shape.grace_seconds > limit:
            needed, allowed = format_duration(pod.shape.grace_seconds), format_duration(limit)
            message = f"pod {pod.key} may take {needed} to stop, and a drain fails after {allowed}"
            fix = f"Unless it always stops within {allowed}, empty the node with berth drain first."
            yield Reason("grace-period-too-long", message, pod.ref, fix)
