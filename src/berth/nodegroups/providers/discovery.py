"""Finds the pools that make this cluster's nodes. A management cluster also holds other clusters' pools."""

from berth.cluster.store import Store
from berth.kube.objects import cluster_api as kinds
from berth.kube.objects.machine_api import BaseMachine
from berth.kube.objects.node import Node
from berth.nodegroups.providers import cluster_api, hypershift, openshift
from berth.nodegroups.providers.pool import MachinePool
from berth.reason import Reason, some_of

_ClusterName = tuple[str, str]


class NodeFinder:
    def __init__(self, store: Store) -> None:
        self._nodes = store.all(Node)
        self._by_provider = {node.spec.provider_id.lower(): node for node in self._nodes.values()}

    def node_of(self, machine: BaseMachine) -> Node | None:
        """Two clusters may have nodes of one name, so a provider's ID decides wherever there is one."""
        if machine.spec.provider_id:
            return self._by_provider.get(machine.spec.provider_id.lower())
        return self._nodes.get(machine.status.node_ref.name)


def find_pools(store: Store) -> tuple[dict[str, MachinePool], list[Reason]]:
    """By name, with what to warn of."""
    direct = (pool for pool in cluster_api.pools(store) if hypershift.NODE_POOL not in pool.target.metadata.annotations)
    everything = [*hypershift.pools(store), *openshift.pools(store), *direct]
    if not everything:
        return {}, []
    here, elsewhere = _whereabouts(store, everything)
    clusters, warnings = (here, []) if here else _only_possible({pool.cluster for pool in everything}, elsewhere)
    # A cluster whose machines are all made some other way may be the one that manages these.
    doubtful = not here and any(node.spec.provider_id for node in store.all(Node).values())
    for pool in everything:
        pool.is_a_guess = doubtful and bool(pool.cluster[1])
    found: dict[str, MachinePool] = {}
    # While OpenShift moves a pool to Cluster API, it keeps a paused copy under the same name.
    for pool in sorted(everything, key=lambda pool: pool.paused_until is not None):
        if (
            pool.cluster in clusters
            and (first := found.setdefault(pool.name, pool)) is not pool
            and not pool.paused_until
        ):
            message = f"{first.target.ref} and {pool.target.ref} would both be group {pool.name}"
            first.hold = Reason(
                "group-name-taken", message, pool.target.ref, "Rename one, or keep it out of the input."
            )
    return found, warnings


def _whereabouts(store: Store, pools: list[MachinePool]) -> tuple[set[_ClusterName], set[_ClusterName]]:
    """The pools' clusters that have a node here, and those that have one anywhere."""
    finder, clusters = NodeFinder(store), {pool.cluster for pool in pools}
    machines = [(pool.cluster, machine) for pool in pools for machine in pool.machines]
    machines += [
        ((each.metadata.namespace, each.spec.cluster_name), each) for each in store.all(kinds.Machine).values()
    ]
    here = clusters & {cluster for cluster, machine in machines if finder.node_of(machine)}
    return here, {cluster for cluster, machine in machines if machine.status.node_ref.name and not _is_over(machine)}


def _only_possible(clusters: set[_ClusterName], elsewhere: set[_ClusterName]) -> tuple[set[_ClusterName], list[Reason]]:
    possible = clusters - elsewhere
    if len(possible) == 1:
        return possible, []
    names = some_of(sorted(name or namespace for namespace, name in possible or clusters))
    if not possible:
        return set(), [Reason("machines-of-another-cluster", f"The Machines of {names} have no node in this cluster.")]
    message = f"No node shows which of these clusters this is, so their machine pools are left out: {names}."
    return set(), [
        Reason("cluster-ambiguous", message, fix="Pass --cluster-name, or dump only this cluster's objects.")
    ]


def _is_over(machine: BaseMachine) -> bool:
    return bool(machine.metadata.deletion_timestamp or machine.failure)
