"""Makes the answer of `berth cost`."""

import math
from datetime import datetime

from berth.autoscaler.scale_down.blockers import scale_down_policy
from berth.autoscaler.scale_down.karpenter import empty_nodes_of_pools, removal_warnings
from berth.autoscaler.scale_up.pool_warnings import architecture_warnings
from berth.cluster.image_support import ImageSupport
from berth.cluster.state import Cluster
from berth.costs.at_rest import bring_to_rest
from berth.costs.bound import lower_bound
from berth.costs.caveats import at_limit_warnings, device_warning, strays_warning, unbounded_warning, unpriced_warning
from berth.costs.nodes import CurrentNodes
from berth.costs.prices import is_from_catalog
from berth.costs.result import CostReport, KeptNode
from berth.costs.route import Route
from berth.costs.search import Search, mark_directed_steps
from berth.costs.shares import namespace_costs
from berth.costs.survival import ZoneSurvival
from berth.disruption.policy import EvictionPolicy
from berth.disruption.unreachable import unreachable_warnings
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.nodegroups.instance_types import catalog_estimate_note
from berth.progress import Progress, silent
from berth.reason import Reason

_PRECISION = 1e-6  # the solver's
_STOPPED = Reason(
    "search-stopped",
    "Checking a step against the loss of each zone is slow on a cluster this large, so the search stopped early.",
    fix="Run it again after these steps.",
)


def assess_cost(
    cluster: Cluster,
    now: datetime,
    survive_zone: bool = False,
    policy: EvictionPolicy | None = None,
    progress: Progress = silent,
) -> CostReport:
    """Prices the nodes, and finds steps to cheaper ones. Leaves the cluster as it was. Raises InputError."""
    report = CostReport(warnings=list(unreachable_warnings(cluster)))
    with cluster.what_if():
        support = ImageSupport(cluster)  # before pending pods are placed, since those show nothing
        report.warnings += bring_to_rest(cluster, progress)
        support.learn(cluster.all(Pod).values())
        current = CurrentNodes(cluster, support, policy or scale_down_policy(), now, report.warnings)
        report.nodes, report.unpriced = current.described(), sorted(current.nodes.keys() - current.prices.keys())
        report.warnings += unpriced_warning(report.unpriced)
        if not current.prices:
            return report
        report.cost_per_hour = round(math.fsum(current.prices.values()), 9)
        report.namespaces, report.idle_cost_per_hour = namespace_costs(cluster, current.prices)
        current.simulator.reserve(current.deleting, closed=current.closed)
        bound, survival = lower_bound(current, progress), ZoneSurvival(current) if survive_zone else None
        route = Search(current, bound, survival, progress).best_route()
        report.warnings += strays_warning(mark_directed_steps(current, route))
        report.warnings += device_warning(current, route)
        report.kept = _kept(current, route)
    report.estimate_source = _estimate_source(current, route)
    report.estimated = bool(report.estimate_source)
    report.warnings += unbounded_warning(current, route)
    report.warnings += architecture_warnings(cluster, route.added.values())
    removed = route.removed & cluster.all(Node).keys()
    report.warnings += removal_warnings(cluster, current.groups, removed, empty_nodes_of_pools(cluster), now)
    report.steps, report.cheapest_cost_per_hour = route.steps, round(route.cost, 9)
    report.lower_bound = round(route.cost if math.isclose(bound, route.cost, rel_tol=_PRECISION) else bound, 9)
    if report.lower_bound < report.cheapest_cost_per_hour:
        report.warnings += at_limit_warnings(current, route)
    if survival:
        report.survives, report.at_risk = "zone", survival.at_risk
        report.warnings += [_STOPPED] * survival.gave_up
    return report


def _estimate_source(current: CurrentNodes, route: Route) -> str | None:
    nodes = current.nodes
    priced = [
        (nodes[name].metadata.labels, price, current.group_of.get(name)) for name, price in current.prices.items()
    ]
    priced += [(each.labels, each.price_per_hour or 0, each.group) for each in route.added.values()]
    is_listed = any(is_from_catalog(current.cluster, *each) for each in priced)
    return catalog_estimate_note(current.cluster) if is_listed else None


def _kept(current: CurrentNodes, route: Route) -> list[KeptNode]:
    """The nodes that cannot be drained, and those that only their group's minimum size keeps from being tried."""
    kept = dict(current.kept)
    at_minimum = [group for group in current.groups if group.spec.min_size and route.above_minimum(group) <= 0]
    for name in (name for name in current.removable if name not in route.removed):
        if group := next((group for group in at_minimum if name in current.staying[group]), None):
            message = f"group {group.name} is at its minimum size of {group.spec.min_size}"
            kept[name] = [Reason("group-at-min-size", message, group.ref)]
    return [KeptNode(name, reasons) for name, reasons in sorted(kept.items())]
