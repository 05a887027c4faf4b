"""Reads everything that Berth needs from a live cluster, once."""

import asyncio
from collections.abc import Sequence

from berth.config.target import Management, Target
from berth.errors import ClusterError
from berth.kube.objects.kinds import CUSTOM_KINDS, KINDS, MACHINE_KINDS, plural
from berth.kube.objects.meta import KubeObject
from berth.kube.read.documents import Document
from berth.kube.read.files import typed_object
from berth.kube.read.inventory import Inventory
from berth.progress import Progress
from berth.reason import Reason
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.credentials import find_context
from berth.runtime.client.paths import collection_path
from berth.runtime.informer.custom_kinds import list_custom, served_versions
from berth.runtime.informer.management import list_machine_objects, management_client
from berth.runtime.informer.watch import list_all

_NOT_MADE_UP = "pods that they are short of are left out"
_DEFAULTS = "pods that are yet to be made may get the wrong"
_NO_POOLS = "their sizes are ignored, and so are nodes that have been requested"
# Nodes and pods are not here: without them there is no answer.
_WITHOUT = {
    "Namespace": "affinity terms with a namespace selector may match the wrong pods",
    "PriorityClass": f"{_DEFAULTS} priority, or wait",
    "RuntimeClass": f"{_DEFAULTS} overhead, or wait",
    "LimitRange": f"{_DEFAULTS} requests",
    "StorageClass": "pods with unbound claims wait",
    "CSIDriver": "storage capacity is not checked",
    "NodeGroup": "declared groups, sizes and prices are ignored",
    "MachineConfigPool": "an upgrade's pools come from node labels alone",
    "NodePool": _NO_POOLS,
    "MachineDeployment": _NO_POOLS,
    "MachineSet": _NO_POOLS,
    "Machine": "machines that failed look as if they were on their way",
    "CSINode": "no node can be given a CSI volume",
    "CSIStorageCapacity": "pods with new claims of drivers that publish capacity wait",
    "PersistentVolume": "pods with bound claims wait",
    "PersistentVolumeClaim": "pods with claims wait, and slots may look free",
    "VolumeAttachment": "slots that departed pods' disks still hold look free",
    "Service": "pods are not spread by Service",
    "PodDisruptionBudget": "preemption cannot mind budgets",
    "DaemonSet": f"{_NOT_MADE_UP}, and a group with no nodes looks roomier than it is",
    "Deployment": "replicas are counted by their ReplicaSets",
    "CronJob": "their templates are left out",
    "Job": _NOT_MADE_UP,
    "ReplicaSet": "their pods are not spread by default",
    "ReplicationController": _NOT_MADE_UP,
    "StatefulSet": _NOT_MADE_UP,
}


def list_documents(
    target: Target, management: Management, progress: Progress, kinds: Sequence[type[KubeObject]] = KINDS
) -> tuple[list[Document], list[Reason]]:
    async def connect_and_list() -> tuple[list[Document], list[Reason]]:
        async with ApiClient(find_context(target), timeout=120) as client:
            return await list_everything(client, management, progress, kinds)

    return asyncio.run(connect_and_list())


def read_live_inventory(target: Target, progress: Progress, management: Management | None = None) -> Inventory:
    return inventory_of(*list_documents(target, management or Management(), progress))


def inventory_of(documents: list[Document], warnings: list[Reason]) -> Inventory:
    inventory = Inventory()
    inventory.warnings = warnings
    for document in documents:
        if found := typed_object("the cluster", document):
            inventory.add(found, "the cluster")
    return inventory


async def list_everything(
    own: ApiClient, management: Management, progress: Progress, kinds: Sequence[type[KubeObject]]
) -> tuple[list[Document], list[Reason]]:
    """Pods come first, so that a claim or node made meanwhile is there for every pod that names it."""
    documents: list[Document] = []
    warnings = []
    async with management_client(own, management) as other:
        for kind in reversed(kinds):
            progress(f"Listing {plural(kind.__name__)}; objects so far", len(documents), None)
            client = other if kind in MACHINE_KINDS else own
            try:
                documents[:0] = await _list_kind(client, kind, management)
            except ApiError as error:
                if error.status != 403 or kind.__name__ not in _WITHOUT:
                    listing = f"{plural(kind.__name__)} in context {client.context.name}"
                    raise ClusterError(f"Could not list {listing}: {error}") from None
                warnings.append(_forbidden(kind))
    return documents, list(dict.fromkeys(warnings))


async def _list_kind(client: ApiClient, kind: type[KubeObject], management: Management) -> list[Document]:
    if kind in MACHINE_KINDS:
        return await list_machine_objects(client, management, [kind])
    if kind in CUSTOM_KINDS:
        return await list_custom(client, kind, await served_versions(client))
    items, _ = await list_all(client, collection_path(kind))
    return [Document(kind.api_version, kind.__name__, item) for item in items]


def _forbidden(kind: type[KubeObject]) -> Reason:
    name = plural(kind.__name__)
    message = f"You may not list {name}, so {_WITHOUT[kind.__name__]}."
    return Reason("kind-forbidden", message, kind.__name__, f"Ask for the right to list {name} across the cluster.")
