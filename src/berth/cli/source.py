"""Reads a command's input, from files or from a live cluster."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from berth.cluster.prepare import prepare_cluster
from berth.cluster.state import Cluster
from berth.config.target import Management, Target
from berth.kube.objects.kind_spec import Reader
from berth.kube.objects.kinds import REGISTRY
from berth.kube.read.documents import Document
from berth.kube.read.files import read_inventory, sourced_documents
from berth.kube.read.inventory import Inventory
from berth.progress import Progress, silent
from berth.reason import Reason

if TYPE_CHECKING:
    from berth.fleet.hub import Hub
    from berth.fleet.members import Member


def read_cluster(
    files: list[str] | None, progress: Progress, target: Target, management: Management | None = None
) -> tuple[Cluster, list[Reason]]:
    with _collector_paused():
        return prepare_cluster(read_inventory(files, progress) if files else _read_live(target, management, progress))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector. Loading makes no garbage, and a collection over a large cluster takes seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _read_live(target: Target, management: Management | None, progress: Progress) -> Inventory:
    from berth.runtime.informer.listing import read_live_inventory  # files need none of the network libraries

    return read_live_inventory(target, progress, management)


def read_pod_documents(files: list[str] | None, target: Target) -> tuple[Iterable[tuple[str, Document]], list[Reason]]:
    """Reads pods, workloads and the objects that give them defaults. Warnings are added as the documents are read."""
    warnings: list[Reason] = []
    if files:
        return sourced_documents(files, warnings), warnings
    from berth.runtime.informer.listing import list_documents

    documents, warnings = list_documents(target, Management(), silent, REGISTRY.listed_by(Reader.LIMITS_COMMAND))
    return [("the cluster", document) for document in documents], warnings


def read_hub(
    files: list[str] | None, target: Target, namespaces: tuple[str, str], allows_exec: bool, given: set[str]
) -> tuple["Hub", dict[str, "Member"], list[Reason]]:
    """Reads the hub and its member clusters. `namespaces` are those of the members and of the FleetDecisions."""
    from berth.fleet.hub import hub_from
    from berth.fleet.members import find_members
    from berth.fleet.placer import geography_of

    warnings: list[Reason] = []
    if files:
        hub = hub_from(sourced_documents(files, warnings), *namespaces)
        return hub, find_members(hub, geography_of(hub), warnings), warnings
    from berth.fleet.live.survey import read_fleet
    from berth.runtime.process import run_plainly

    return *run_plainly(read_fleet(target, namespaces, allows_exec, given, warnings)), warnings


def read_cluster_and_hub(
    files: list[str] | None, progress: Progress, target: Target, namespaces: tuple[str, str]
) -> tuple[Cluster, "Hub | None", list[Reason]]:
    """Reads a cluster, and also reads it as a placement hub. The hub is None unless there are FleetWorkloads."""
    from berth.fleet.hub import hub_from

    if not files:
        from berth.fleet.live.survey import read_hub_if_any
        from berth.runtime.process import run_plainly

        cluster, warnings = read_cluster(None, progress, target)
        return cluster, run_plainly(read_hub_if_any(target, namespaces, warnings)), warnings
    others: list[tuple[str, Document]] = []
    with _collector_paused():
        cluster, warnings = prepare_cluster(read_inventory(files, progress, others))
    is_hub = any(document.kind == "FleetWorkload" for _, document in others)
    return cluster, hub_from(others, *namespaces) if is_hub else None, warnings
