"""Reads everything that Berth needs from a live cluster, once."""

import asyncio
from collections.abc import Sequence

from berth.config.target import Management
from berth.errors import ClusterError
from berth.kube.objects.kind_spec import KindSpec
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.read.documents import Document
from berth.kube.read.files import fill_inventory
from berth.kube.read.inventory import Inventory
from berth.progress import Progress
from berth.reason import Reason
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.kubeconfig import Context
from berth.runtime.client.paths import collection_path
from berth.runtime.informer.custom_kinds import list_custom, served_versions
from berth.runtime.informer.management import list_machine_objects, management_client
from berth.runtime.informer.watch import list_all


def list_documents(
    context: Context,
    management: Management,
    progress: Progress,
    inventory: Inventory,
    kinds: Sequence[type[KubeObject]] = (),
) -> list[Document]:
    """Lists `kinds`, or else every kind that a `Cluster` holds. `inventory` gets the warnings and the version."""

    async def connect_and_list() -> list[Document]:
        async with ApiClient(context, timeout=120) as client:
            return await list_into(inventory, client, management, progress, kinds or REGISTRY.kinds)

    return asyncio.run(connect_and_list())


def inventory_of(documents: list[Document], inventory: Inventory) -> Inventory:
    fill_inventory(inventory, (("the cluster", document) for document in documents))
    return inventory


async def server_version(client: ApiClient) -> str | None:
    """The version that the API server behaves as, which may be older than its binary. None if it does not say."""
    try:
        answer = await client.get("/version")
    except (ApiError, ValueError):
        return None
    match answer:
        case {"emulationMajor": str(major), "emulationMinor": str(minor)} if major and minor:
            return f"{major}.{minor}"
        case {"gitVersion": str(version)}:
            return version
    return None


async def list_into(
    inventory: Inventory,
    client: ApiClient,
    management: Management,
    progress: Progress,
    kinds: Sequence[type[KubeObject]],
) -> list[Document]:
    """Returns the documents, and notes in `inventory` the warnings and the server's version."""
    documents, warnings = await list_everything(client, management, progress, kinds)
    inventory.warnings += warnings
    inventory.scheduler.kubernetes_version, inventory.version_from = await server_version(client), "server"
    return documents


async def list_everything(
    own: ApiClient, management: Management, progress: Progress, kinds: Sequence[type[KubeObject]]
) -> tuple[list[Document], list[Reason]]:
    """Lists the kinds, and returns their documents with a warning for each kind that is forbidden.

    Pods are listed first, so that a claim or node created meanwhile is there for every pod that names it.
    """
    documents: list[Document] = []
    warnings = []
    async with management_client(own, management) as other:
        for spec in (REGISTRY[kind] for kind in reversed(kinds)):
            progress(f"Listing {spec.display_resource}; objects so far", len(documents), None)
            client = other if spec.is_machine_api else own
            try:
                documents[:0] = await _list_kind(client, spec, management)
            except ApiError as error:
                if error.status != 403 or (warning := spec.forbidden_warning()) is None:
                    listing = f"{spec.display_resource} in context {client.context.name}"
                    raise ClusterError(f"Could not list {listing}: {error}") from None
                warnings.append(warning)
    return documents, warnings


async def _list_kind(client: ApiClient, spec: KindSpec, management: Management) -> list[Document]:
    kind = spec.type
    if spec.is_machine_api:
        return await list_machine_objects(client, management, [kind])
    if spec.optional:
        return await list_custom(client, kind, await served_versions(client))
    items, _ = await list_all(client, collection_path(kind))
    return [Document(kind.api_version, kind.__name__, item) for item in items]
