"""Plans `berth drain`: an upgrade of the named nodes that ends when they are empty."""

from berth.cluster.state import Cluster
from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.kube.well_known import is_virtual
from berth.progress import Progress, silent
from berth.reason import some_of
from berth.upgrade.plan import plan_upgrade
from berth.upgrade.result import UpgradePlan
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.fastest import FASTEST


def named_nodes(cluster: Cluster, written: list[str]) -> frozenset[str]:
    """Takes `node/NAME` too, as `kubectl get nodes -o name` prints it."""
    nodes = cluster.all(Node)
    names = frozenset(each.removeprefix("node/").removeprefix("Node/") for each in written)
    if unknown := sorted(names - nodes.keys()):
        raise InputError(f"There is no node {some_of(unknown)}.")
    if virtual := sorted(name for name in names if is_virtual(nodes[name])):
        raise InputError(f"{some_of(virtual)} is a Fargate or virtual node, which Berth does not drain.")
    return names


def plan_drain(cluster: Cluster, settings: Settings, progress: Progress = silent) -> UpgradePlan:
    """Leaves the cluster as it was."""
    with cluster.what_if():
        return plan_upgrade(cluster, settings, [FASTEST], progress=progress)
