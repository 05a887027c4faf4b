"""Decodes the documents of what `-f` names, or of a live cluster, into an Inventory."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from berth.errors import InputError
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.policy import Namespace
from berth.kube.objects.workloads import WORKLOAD_KINDS
from berth.kube.read.decode import decode_object
from berth.kube.read.documents import Document
from berth.kube.read.file_reader import FileReader
from berth.kube.read.inventory import Inventory
from berth.kube.read.other_workloads import other_workload, owner_refs, unmodelled, unmodelled_warnings
from berth.kube.read.scope import AddAll, Read, Sourced
from berth.progress import Progress, silent
from berth.reason import Reason

_WORKLOAD_KINDS = frozenset(WORKLOAD_KINDS)


def fill_inventory(inventory: Inventory, documents: Iterable[Sourced], others: list[Sourced] | None = None) -> None:
    """Decodes the documents into `inventory`. `others` collects Namespaces, and kinds that it does not hold."""
    for source, document in documents:
        found = add_document(inventory, source, document)
        if others is not None and (found is None or isinstance(found, Namespace)):
            others.append((source, document))


def add_document(inventory: Inventory, source: str, document: Document) -> KubeObject | None:
    """Decodes one document into `inventory`. Returns the object, or None for a kind that Berth does not read."""
    if (found := typed_object(source, document)) is not None:
        inventory.add(found, source)
        if inventory.keeps_documents and type(found) in _WORKLOAD_KINDS:  # a copy, or it would keep the whole file
            inventory.workload_documents[found.ref] = source, document._replace(json=bytes(document.json))
    elif maker := unmodelled(document):
        inventory.unmodelled.append(maker)
    return found


def note_left_out(inventory: Inventory, left_out: Iterable[Read]) -> None:
    """Keeps the stored objects that `--without` left out. Quotas' statuses count them, and pods show sidecars."""
    for source, each in left_out:
        with suppress(InputError):  # leaving an invalid object out is a way to get an answer
            found = typed_object(source, each) if isinstance(each, Document) else each
            if found and found.admitted:
                inventory.superseded[found.ref] = found


def sourced_documents(
    paths: Iterable[str], inventory: Inventory, progress: Progress = silent, add_all: AddAll | None = None
) -> Iterator[Sourced]:
    """Yields each document with the name of its file, and notes in `inventory` what the files lack.

    `add_all` is as for `FileReader`.
    """
    return FileReader(inventory, progress, add_all=add_all).documents(paths)


def readable_documents(sourced: Iterable[Sourced], warnings: list[Reason]) -> list[Document]:
    """The documents of the kinds that Berth reads, validated but unchanged. It warns of others that make pods."""
    documents, passed_over, owners = [], [], set[str]()
    for source, document in sourced:
        if (found := typed_object(source, document)) and manifest_of(source, document):
            documents.append(document)
            owners.update(owner_refs(found.metadata))
        elif maker := unmodelled(document):
            passed_over.append(maker)
    warnings += unmodelled_warnings(passed_over, owners)
    return documents


def manifest_of(source: str, document: Document) -> dict[str, Any]:
    try:
        return document.manifest()
    except ValueError as error:
        raise InputError(f"{source}: {describe(document)}: {error}") from None


def typed_object(source: str, document: Document) -> KubeObject | None:
    """Decodes the document into its registered type. None for a kind that Berth does not read."""
    try:
        kind = REGISTRY.find(document.api_version, document.kind)
        found = other_workload(document) if kind is None else decode_object(kind, document.json)
        if found is not None and not (found.metadata.name or found.metadata.generate_name):
            raise ValueError("metadata.name: missing")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: {describe(document)}: {error}") from None
    return found


def describe(document: Document) -> str:
    try:
        metadata = msgspec.json.decode(document.json)["metadata"]
        return "/".join(str(part) for part in (document.kind, metadata.get("namespace"), metadata["name"]) if part)
    except (ValueError, LookupError, AttributeError, RecursionError):
        return document.kind
