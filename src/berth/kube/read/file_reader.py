"""Turns what `-f` names into documents, with a warning for whatever it passes over that could change an answer."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, cast

import msgspec

from berth.config.scheduler import SchedulerSettings
from berth.errors import InputError
from berth.kube.objects.devices import DRA_VERSION
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.read import cluster_info, unrendered
from berth.kube.read.batches import Batches
from berth.kube.read.bundle_layouts import find_bundles
from berth.kube.read.bundles import Bundles
from berth.kube.read.documents import Document, ListHeader, check_count, is_json, split_documents
from berth.kube.read.input_limits import MAX_OBJECTS
from berth.kube.read.inventory import Inventory
from berth.kube.read.scheduler_settings import cut_down, ignored_warning, is_configuration
from berth.kube.read.scope import AddAll, Sourced
from berth.kube.read.sources import MANIFEST_SUFFIXES, TAR_SUFFIXES, File, open_source, printable_path
from berth.progress import Progress
from berth.reason import Reason, some_of

_SLOW_YAML_BYTES = 10 * 2**20
_ABOUT_A_FILE_ALONE = ("large-yaml", "empty-input")


class FileReader:
    """Reads one command's files. It adds to the inventory's warnings as it goes, and to its other notes at the end.

    `unlisted` gets the kinds of which no file shows that they were asked of the cluster.
    """

    def __init__(
        self,
        inventory: Inventory,
        progress: Progress,
        texts: dict[str, bytes] | None = None,
        add_all: AddAll | None = None,
    ) -> None:
        """`texts` collects the content of each file, by its name.

        `add_all` gets most pods, nodes and volumes of a large dump already decoded, which is far faster than yielding
        them. To keep their order, the caller must deal with each document before it takes the next.
        """
        self._texts, self._add_all = texts, add_all
        self._added_in_bulk = 0
        self._warnings, self._unlisted, self._progress = inventory.warnings, inventory.unlisted, progress
        self._snapshot_of, self._inventory = inventory.snapshot_of, inventory
        self._count = 0
        self._lists: list[ListHeader] = []
        self._dumped_kinds: set[str] = set()
        self._seen: set[tuple[str, str]] = set()  # each apiVersion and kind

    def documents(self, paths: Iterable[str]) -> Iterator[Sourced]:
        for path in paths:
            yield from self._source(path)
        self._warn_of_skipped_versions()
        listed = self._dumped_kinds.union(*(each.listed_kinds for each in self._lists))
        self._unlisted |= {spec.name for spec in REGISTRY} - listed
        self._snapshot_of += dict.fromkeys(context for each in self._lists for context in each.contexts)
        self._add_all_settings()
        for warning in dict.fromkeys(warning for each in self._lists for warning in each.warnings):
            is_made_up_for = warning.code == "kind-forbidden" and warning.object in self._dumped_kinds
            if not (is_made_up_for or warning.code in _ABOUT_A_FILE_ALONE):
                self._warnings.append(warning)

    def _warn_of_skipped_versions(self) -> None:
        if skipped := sorted(" ".join(each) for each in self._seen if REGISTRY.skips_version(*each)):
            message = f"Berth does not read {some_of(skipped)}, so the answer leaves those objects out."
            fix = f"Write or dump them as {DRA_VERSION}, where a request's class and selectors go under `exactly`."
            self._warnings.append(Reason("api-version-skipped", message, fix=fix, names=tuple(skipped)))

    def _add_all_settings(self) -> None:
        """Notes what snapshots say of the scheduler. A KubeSchedulerConfiguration beside them overrides it."""
        for written in reversed([each.scheduler for each in self._lists if each.scheduler]):
            try:
                stored = msgspec.convert(written, SchedulerSettings)
                stored.configurations = [cut_down(msgspec.json.encode(each)) for each in stored.configurations]
            except ValueError as error:
                self._warnings.append(ignored_warning("a snapshot", error))
            else:
                self._inventory.scheduler = stored.overridden_by(self._inventory.scheduler)

    def _add_configuration(self, source: str, document: Document) -> None:
        try:
            self._inventory.scheduler.configurations.append(cut_down(document.json))
        except ValueError as error:
            self._warnings.append(ignored_warning(source, error))

    def _source(self, path: str) -> Iterator[Sourced]:
        """The documents of one `-f`. Raises InputError if all of it must be rendered first."""
        # Not for a pipe, whose writer may be asking the user something.
        if os.path.isfile(path) or os.path.isdir(path):  # noqa: PTH112, PTH113 (Path raises for a name that is too long)
            self._progress(f"Reading {printable_path(path)}", 0, None)
        opened, warnings_before, has_objects = open_source(path), len(self._warnings), False
        self._added_in_bulk = 0
        for sourced in self._file(opened) if isinstance(opened, File) else self._folder(printable_path(path), opened):
            has_objects = has_objects or not unrendered.stands_for_manifests(sourced[1])
            self._seen.add((sourced[1].api_version, sourced[1].kind))
            yield sourced
        why = next((each for each in self._warnings[warnings_before:] if each.code == "unrendered"), None)
        if why and not (has_objects or self._added_in_bulk):
            name = opened.source if isinstance(opened, File) else printable_path(path)
            raise InputError(f"{name}: it holds nothing that Berth can read. {why.message} {why.fix}")

    def _folder(self, name: str, files: list[File]) -> Iterator[Sourced]:
        """Bundles come first, so that the manifests beside them are laid over the dump."""
        if not any(file.is_manifest for file in files):
            raise InputError(f"{name}: the folder holds no {', '.join(MANIFEST_SUFFIXES)} files")
        layouts, bundles, rest = find_bundles({file.path for file in files}), Bundles(name, self._count), []
        for file in files:
            if (root := next((each for each in layouts if file.path.startswith(each)), None)) is None:
                rest.append(file)
            else:
                self._progress(f"Reading {name}", bundles.count, None)
                bundles.add(file, file.path.removeprefix(root), layouts[root])
        self._warnings += bundles.warnings()
        self._lists += bundles.lists
        self._count += bundles.count
        for source, document in bundles.documents():
            self._dumped_kinds.add(document.kind)
            yield source, document
        yield from self._manifests(self._outside_charts(rest))

    def _outside_charts(self, files: list[File]) -> list[File]:
        charts: tuple[str, ...] = ()
        for file in sorted(files, key=lambda file: len(file.path)):
            if _name(file) == unrendered.CHART_FILE and not file.path.startswith(charts):
                charts += (_folder_of(file),)
                self._warnings.append(unrendered.chart_warning(file.source))
        return [file for file in files if not file.path.startswith(charts)]

    def _manifests(self, files: list[File]) -> Iterator[Sourced]:
        kustomized = tuple(_folder_of(file) for file in files if _name(file) in unrendered.KUSTOMIZATION_FILES)
        for file in files:
            if file.is_manifest or _name(file) in unrendered.KUSTOMIZATION_FILES:
                yield from self._file(file, file.path.startswith(kustomized))
        self._warnings += unrendered.template_warnings([file.source for file in files])
        if closed := [file.source for file in files if not file.content or file.path.lower().endswith(TAR_SUFFIXES)]:
            message = f"Berth passed over these links and tar files: {some_of(closed)}."
            self._warnings.append(Reason("files-passed-over", message, fix="Name each with -f, if it holds objects."))

    def _file(self, file: File, is_in_kustomization: bool = False) -> Iterator[Sourced]:
        data, count_before = b"", self._count
        try:
            if self._add_all is None or _name(file) in unrendered.KUSTOMIZATION_FILES:
                yield from self._whole(file, data := file.read(), count_before)
                return
            with file.open() as stream:
                yield from self._batches(file.source, batches := Batches(stream))
                try:
                    yield from self._whole(file, data := batches.rest(), count_before)
                except ValueError:
                    if batches.position:  # the error's line and byte must be those of the file
                        stream.seek(0)
                        deque(split_documents(cluster_info.without_logs(stream.read())), maxlen=0)
                    raise
        except ValueError as error:
            hint = unrendered.hint_to_render(_name(file), data, is_in_kustomization)
            raise InputError(f"{file.source}: {error}{hint}") from None

    def _whole(self, file: File, data: bytes, count_before: int) -> Iterator[Sourced]:
        if self._texts is not None:
            self._texts[file.source] = data
        # A Kustomization need not state its kind. One of Flux may have the same file name.
        if _name(file) in unrendered.KUSTOMIZATION_FILES and b"kustomize.toolkit.fluxcd.io/v" not in data:
            self._warnings.append(unrendered.kustomization_warning(file.source))
        elif cluster_info.has_logs(data):
            lists_before = len(self._lists)
            yield from self._content(file.source, cluster_info.without_logs(data), count_before)
            namespaces = sum(each.kind == "Pod" for each in self._lists[lists_before:])
            self._warnings += cluster_info.partial_dump_warnings(file.source, namespaces)
        else:
            yield from self._content(file.source, data, count_before)

    def _batches(self, source: str, batches: Batches) -> Iterator[Sourced]:
        """Reads the leading items of a large List of stored objects, and nothing of any other file."""
        decoder = None
        for batch in batches:
            from berth.kube.read.bulk import BulkDecoder  # small files need not pay for making its types

            items = (decoder := decoder or BulkDecoder()).items(batch)
            # If there seem to be too many objects, counting them first gives a quicker refusal.
            if not items or len(items) * batches.size > MAX_OBJECTS * len(batch):
                return
            if not batches.position and not _is_stored(items[0]):
                return
            yield from self._batch(source, items)
            self._progress(f"Reading {source} (MiB)", batches.position // 2**20, batches.size // 2**20)

    def _batch(self, source: str, items: list[KubeObject | Document]) -> Iterator[Sourced]:
        self._count += len(items)
        check_count(self._count)
        decoded: dict[Any, list[Any]] = defaultdict(list)
        for kind, alike in groupby(items, type):
            if kind is not Document:
                decoded[kind] += alike
                continue
            self._add_in_bulk(source, decoded)  # first, since a document may replace one of them
            for document in cast(Iterator[Document], alike):
                self._note(source, document, is_dump=True, has_braces=False)
                yield source, document
        self._add_in_bulk(source, decoded)

    def _add_in_bulk(self, source: str, decoded: dict[type[KubeObject], list[KubeObject]]) -> None:
        while decoded and self._add_all:
            kind, objects = decoded.popitem()
            self._add_all(objects, source)
            self._dumped_kinds.add(kind.__name__)
            self._added_in_bulk += len(objects)

    def _content(self, source: str, data: bytes, count_before: int) -> Iterator[Sourced]:
        """`count_before` is how many objects were read before this file."""
        task, is_dump, has_braces = f"Reading {source}", True, False
        if len(data) > _SLOW_YAML_BYTES and not is_json(data):
            task += " (JSON is far faster)"
            fix = "Dump large clusters with -o json, which Berth reads far faster."
            self._warnings.append(Reason("large-yaml", f"{source} is {len(data) // 2**20} MiB of YAML.", fix=fix))
        for document in split_documents(data, self._lists):
            if self._count == count_before:
                is_dump = document.identity().is_stored
                has_braces = not is_dump and b"{{" in data
            self._count += 1
            check_count(self._count)
            if not self._count % 500:
                self._progress(task, self._count, None)
            self._note(source, document, is_dump, has_braces)
            yield source, document
        if self._count == count_before:
            self._warnings.append(Reason("empty-input", f"{source} holds no objects."))

    def _note(self, source: str, document: Document, is_dump: bool, has_braces: bool) -> None:
        if document.kind not in self._dumped_kinds and (is_dump or document.identity().is_stored):
            self._dumped_kinds.add(document.kind)
        if warning := unrendered.unrendered_warning(source, document, has_braces):
            self._warnings.append(warning)
        elif is_configuration(document):
            self._add_configuration(source, document)


def _is_stored(item: KubeObject | Document) -> bool:
    meta = item.identity() if isinstance(item, Document) else item.metadata
    return bool(meta.uid and meta.creation_timestamp)


def _name(file: File) -> str:
    return file.path.rpartition("/")[2]


def _folder_of(file: File) -> str:
    return file.path.removesuffix(_name(file))
