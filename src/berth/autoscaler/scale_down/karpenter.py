"""What a scale-down plan must say about nodes that Karpenter removes, and Berth's autoscaler never does."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from datetime import datetime

from berth.cluster.state import Cluster
from berth.disruption.policy import must_leave
from berth.kube.objects.karpenter import NODE_POOL_LABEL, NodePool
from berth.kube.objects.node import Node
from berth.kube.well_known import deletion_taints
from berth.nodegroups.group import Group
from berth.nodegroups.providers.karpenter.budgets import NodeBudget, covers
from berth.nodegroups.providers.karpenter.offerings import is_initializing
from berth.reason import Reason, counted

_EMPTY, _UNDERUTILIZED = "Empty", "Underutilized"


def kept_by_karpenter(cluster: Cluster, groups: list[Group], now: datetime) -> dict[str, Reason]:
    """The nodes that their NodePool's disruption settings keep for now, by name."""
    kept: dict[str, Reason] = {}
    for group in groups:
        if group.scales_itself and (pool := cluster.get(NodePool, group.name)):
            refusals = {why: _refusal(pool, group, why, now) for why in (_EMPTY, _UNDERUTILIZED)}
            kept |= {node.name: found for node in group.staying if (found := refusals[_why(cluster, node)])}
    return kept


def kept_unless_empty(cluster: Cluster, groups: list[Group], now: datetime) -> set[str]:
    """The nodes that their NodePool's disruption settings keep whenever they have pods."""
    pools = ((cluster.get(NodePool, group.name), group) for group in groups if group.scales_itself)
    keeping = (group for pool, group in pools if pool and _refusal(pool, group, _UNDERUTILIZED, now))
    return {node.name for group in keeping for node in group.staying}


def is_empty(cluster: Cluster, node: str) -> bool:
    return not any(must_leave(cluster, pod) for pod in cluster.nodes.infos[node].pods.values())


def empty_nodes_of_pools(cluster: Cluster) -> set[str]:
    of_pools = (name for name, node in cluster.all(Node).items() if NODE_POOL_LABEL in node.metadata.labels)
    return {name for name in of_pools if is_empty(cluster, name)}


def removal_warnings(
    cluster: Cluster, groups: list[Group], nodes: Iterable[str], empty: Container[str], now: datetime
) -> Iterator[Reason]:
    """For each NodePool that has some of these removable nodes, who removes them, and how many at once.

    `empty` are the `empty_nodes_of_pools` from before any pod was moved.
    """
    removable = [cluster.all(Node)[name] for name in nodes]
    counts = Counter(node.metadata.labels.get(NODE_POOL_LABEL, "") for node in removable)
    for name in sorted(filter(None, counts)):
        message = f"Karpenter, not Berth, removes the nodes of NodePool {name}, and may choose others."
        pool, group = cluster.get(NodePool, name), next((each for each in groups if each.name == name), None)
        if pool and group:
            own = (node for node in removable if node.metadata.labels.get(NODE_POOL_LABEL) == name)
            whys = {_EMPTY if node.name in empty else _UNDERUTILIZED for node in own}
            at_once = max(_allowed(pool, group, why, now) for why in whys)
            message += f" Its disruption budgets allow {counted(at_once, 'node')} at once." * (at_once < counts[name])
        yield Reason("removed-by-karpenter", message, f"NodePool/{name}")


def _why(cluster: Cluster, node: Node) -> str:
    """The reason that Karpenter would give for consolidating the node."""
    return _EMPTY if is_empty(cluster, node.name) else _UNDERUTILIZED


def _refusal(pool: NodePool, group: Group, why: str, now: datetime) -> Reason | None:
    disruption = pool.spec.disruption
    if disruption.consolidate_after == "Never":
        cause = "has consolidateAfter: Never"
    elif disruption.consolidation_policy == "WhenEmpty" and why != _EMPTY:
        cause = "removes only empty nodes"
    elif not _allowed(pool, group, why, now):
        cause = f"has a disruption budget that allows no {why.lower()} node to go now"
    else:
        return None
    return Reason("pool-keeps-node", f"NodePool {pool.name} {cause}", pool.ref, "Change its spec.disruption.")


def _allowed(pool: NodePool, group: Group, why: str, now: datetime) -> int:
    """How many more nodes the budgets let go now.

    As in Karpenter, only initialized nodes count, and a budget that cannot be read allows none for any reason.
    """
    counted_nodes = [node for node in group.members if not is_initializing(node)]
    size, written = len(counted_nodes), pool.spec.disruption.budgets
    try:
        budgets = [(each, NodeBudget.read(each, size)) for each in written]
    except ValueError:
        return 0
    covering = (budget for each, budget in budgets if covers(each, why))
    most = min((each.nodes for each in covering if not each.schedule or each.active_until(now)), default=size)
    steady = {node.name for node in group.staying if not (node.is_unready or deletion_taints(node))}
    return max(most - sum(node.name not in steady for node in counted_nodes), 0)
