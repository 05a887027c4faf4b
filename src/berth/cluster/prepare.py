"""Turns the objects that were read into the `Cluster` that plans and checks work on."""

from collections.abc import Collection, Iterable

from berth.cluster.admission.quota_input import apply_quotas
from berth.cluster.admission.workloads.missing import add_missing_pods
from berth.cluster.admission.workloads.resolve import resolve_workloads
from berth.cluster.devices.bound_pods import allocate_for_bound_pods
from berth.cluster.devices.gates import gate_warnings
from berth.cluster.load import load_cluster
from berth.cluster.removed_nodes import replace_pods_of
from berth.cluster.scheduler_detection import scheduler_of
from berth.cluster.state import Cluster
from berth.cluster.warnings import cluster_warnings
from berth.kube.read.files import fill_inventory, note_left_out
from berth.kube.read.inventory import Inventory
from berth.kube.read.scope import Scope, Sourced
from berth.progress import Progress, silent
from berth.reason import Reason


def cluster_from(
    documents: Iterable[Sourced],
    inventory: Inventory,
    scope: Scope,
    others: list[Sourced] | None = None,
    progress: Progress = silent,
) -> tuple[Cluster, list[Reason]]:
    """Decodes and prepares the documents that `scope.apply` gave. `others` is as for `fill_inventory`."""
    fill_inventory(inventory, documents, others)
    progress("Indexing the cluster", 0, None)
    note_left_out(inventory, scope.left_out)
    return prepare_cluster(inventory, scope.removed_nodes)


def prepare_cluster(inventory: Inventory, removed_nodes: Collection[str] = ()) -> tuple[Cluster, list[Reason]]:
    """Returns the cluster, with the pods that its workloads have yet to create, and the warnings about it."""
    scheduler = scheduler_of(inventory)
    cluster = load_cluster(inventory, scheduler.config)
    cluster.scheduler_summary = scheduler.summary
    if scheduler.summary.version_from != "default" or scheduler.config.feature_gates:
        scheduler.warnings.extend(gate_warnings(scheduler.config, inventory.of))
    left_out = resolve_workloads(cluster, inventory)
    left_out += allocate_for_bound_pods(cluster)
    left_out += replace_pods_of(cluster, removed_nodes)
    left_out += add_missing_pods(cluster, inventory)
    left_out += apply_quotas(cluster, inventory)
    about_state = cluster_warnings(cluster, inventory.unlisted, removed_nodes)
    return cluster, inventory.warnings + scheduler.warnings + left_out + about_state
