"""From objects as they were read to the cluster that the deciders work on."""

from berth.cluster.admission.workloads.missing import add_missing_pods
from berth.cluster.load import load_cluster
from berth.cluster.state import Cluster
from berth.cluster.warnings import cluster_warnings
from berth.kube.read.inventory import Inventory
from berth.reason import Reason


def prepare_cluster(inventory: Inventory) -> tuple[Cluster, list[Reason]]:
    """The cluster, with the pods that its workloads are short of, and what to warn of."""
    cluster = load_cluster(inventory)
    add_missing_pods(cluster, inventory)
    return cluster, inventory.warnings + cluster_warnings(cluster)
