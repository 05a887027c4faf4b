"""Works out from the cluster what a state of version 1 did not store."""

from berth.kube.objects.node import ZONE, Node
from berth.upgrade.context import RolloutContext


def fill_gaps(context: RolloutContext) -> None:
    """Gives each node in progress its pool and zone, and each replaced canary its successor."""
    state, nodes = context.state, context.cluster.all(Node)
    largest = max(context.pools, key=lambda pool: len(pool.targets), default=None)
    for name, entry in state.in_progress.items():
        # A node that is being replaced may be gone already, and with it the labels that name its pool.
        if not entry.pool and (pool := context.pool_of.get(name, largest)):
            entry.pool, entry.zone = pool.name, nodes[name].metadata.labels.get(ZONE) if name in nodes else None
    if context.settings.replace:
        known = {*state.targets, *state.successors.values()}
        others = (nodes[name] for pool in context.pools for name in pool.targets if name in nodes and name not in known)
        joined = [node for node in others if node.created.timestamp() >= state.started_at - 1]
        orphans = (name for name in state.updated if name not in state.successors and name not in nodes)
        # The oldest, since later ones may belong to nodes that are still in progress.
        successors = sorted(joined, key=lambda node: (node.created, node.name))
        state.successors |= {name: node.name for name, node in zip(orphans, successors, strict=False)}
