"""Splits the bytes of a file into one JSON document per Kubernetes object."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from berth.kube.objects.meta import OwnerReference
from berth.kube.read.decode import Json
from berth.kube.read.input_limits import MAX_OBJECTS
from berth.kube.read.kindless import Kind, kind_by_fields, simulator_lists
from berth.kube.read.nesting import TOO_DEEP, is_too_deep
from berth.reason import Reason

_STARTS_AS_JSON = re.compile(rb'(?:\s*+\{\s*+\})*+\s*+\{\s*+"')
_STARTS_AS_JSON_LIST = re.compile(rb'\s*+\[\s*+\{\s*+"')
_JSON_STRING = re.compile(rb'"(?:[^"\\\n]|\\.)*+"?')
_YAML_SYNTAX = re.compile(rb"^---|#|\w:\s|,\s*+[]}]", re.MULTILINE)
# Lines such as a prompt, a // comment or kubectl's warnings. One that could open a YAML document or list is not.
_TEXT_BEFORE_JSON = re.compile(
    rb'(?:\s++|#.*+)*+(?P<text>(?:(?!---|[\[{]).*+(?<![\[{,])(?<![\[{,]\r)\n){1,50}+)\{\s*+"'
)
HAND_WRITTEN_BYTES = 2**20
# Of the kinds whose absence is a warning, those that a snapshot without `listedKinds` was taken with.
_ALWAYS_IN_SNAPSHOTS = (
    "DaemonSet",
    "Job",
    "PersistentVolume",
    "Pod",
    "PodDisruptionBudget",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
)


class Identity(msgspec.Struct, rename="camel", gc=False):
    """The metadata that says which object a document is."""

    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    creation_timestamp: str | None = None
    resource_version: str | None = None
    owner_references: tuple[OwnerReference, ...] | None = None

    @property
    def is_stored(self) -> bool:
        return bool(self.uid and self.creation_timestamp)


class _Identified(msgspec.Struct, gc=False):
    metadata: Identity


class Document(NamedTuple):
    """One object's undecoded JSON, with its apiVersion and kind, which the items of a typed list lack in their JSON."""

    api_version: str
    kind: str
    json: Json

    def identity(self) -> Identity:
        """Empty if the metadata cannot be read. Decoding the object says why."""
        try:
            return _read_identity(self.json).metadata
        except ValueError:
            return Identity()

    def manifest(self) -> dict[str, Any]:
        """The whole object as a dict. Raises ValueError, since the fields that Berth skips have not been checked."""
        identity = {"apiVersion": self.api_version, "kind": self.kind}
        return identity | dict(msgspec.json.decode(self.json)) | identity


class _Header(msgspec.Struct, rename="camel", gc=False):
    api_version: str | None = None
    kind: str | None = None
    items: list[msgspec.Raw] | msgspec.UnsetType | None = msgspec.UNSET
    warnings: Any = None  # these four are a snapshot's
    listed_kinds: Any = None
    input: Any = None
    scheduler: Any = None


class _SnapshotHeader(msgspec.Struct):
    warnings: list[Reason]
    kinds: list[str] | None


class ListHeader(NamedTuple):
    """What a list says besides its items. Even an empty PodList shows that pods were asked for."""

    kind: str  # of a typed list's items, or else empty
    listed_kinds: Sequence[str]
    warnings: list[Reason]  # those given when a snapshot was taken
    contexts: Sequence[str] = ()  # the kubeconfig contexts that a snapshot was taken from
    scheduler: object = None  # a snapshot's SchedulerSettings, not yet checked


class TooManyObjectsError(ValueError):
    """The input is past the limit on objects."""


_split_values = msgspec.json.Decoder(msgspec.Raw).decode_lines
_read_identity = msgspec.json.Decoder(_Identified).decode
_read_header = msgspec.json.Decoder(_Header | None).decode


def as_utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding).encode()


def is_json(data: bytes) -> bool:
    """Whether to parse the data as JSON.

    kubectl also takes YAML that starts like JSON: documents separated by ---, comments, trailing commas.
    """
    if not _STARTS_AS_JSON.match(data):
        return False
    return len(data) >= HAND_WRITTEN_BYTES or not _YAML_SYNTAX.search(_JSON_STRING.sub(b'""', data))


def split_documents(
    data: bytes, lists: list[ListHeader] | None = None, in_bundle: Kind | None = None
) -> Iterator[Document]:
    """Yields each object in UTF-8 JSON or YAML, with lists flattened. Raises ValueError with the cause.

    Where it is cheap to see that there are too many objects, it says so before any is decoded. `lists` collects
    the lists' headers. A bundle's file may be a bare list, and `in_bundle` is the kind of its objects that state none.
    """
    lists = [] if lists is None else lists
    reads_as_json = is_json(data) or (in_bundle and _STARTS_AS_JSON_LIST.match(data))
    try:
        for value in _json_values(data) if reads_as_json else _yaml_values(data):
            if in_bundle and bytes(memoryview(value)[:1]) == b"[":
                lists.append(ListHeader(in_bundle[1], in_bundle[1:], []))
                yield from _items(msgspec.json.decode(value, type=list[msgspec.Raw]), in_bundle, lists)
            else:
                yield from _flatten(value, in_bundle or ("", ""), lists)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except ValueError:
        if reads_as_json or not (found := _TEXT_BEFORE_JSON.match(data)):
            raise
        first, last = (data.count(b"\n", 0, position) + 1 for position in found.span("text"))
        raise ValueError(f"line {first}: remove the text before the JSON, which starts on line {last}") from None


def _yaml_values(data: bytes) -> Iterator[bytes]:
    from berth.kube.read.yaml_documents import yaml_documents  # JSON input need not pay for importing PyYAML

    # As kubectl writes them, each of these starts a document or a List's item.
    starts = (b"\napiVersion:", b"\n- apiVersion:")
    check_count(max(data.count(start) + data.startswith(start[1:]) for start in starts))
    for value in yaml_documents(data):
        if is_too_deep(value):  # by way of aliases
            raise ValueError(TOO_DEEP)
        yield value


def _json_values(data: bytes) -> list[msgspec.Raw]:
    try:
        values = _split_values(data)
    except msgspec.DecodeError as error:
        offset = int(found[1]) if (found := re.search(r"\(byte (\d+)\)", str(error))) else len(data)
        line = data.count(b"\n", 0, offset) + 1
        raise ValueError(f"line {line}: not valid JSON: {_json_fault(data, offset, str(error))}") from None
    check_count(len(values))
    if is_too_deep(data):
        raise ValueError(TOO_DEEP)
    return values


def _json_fault(data: bytes, offset: int, error: str) -> str:
    """The parser's error, or else its cause if that is syntax that people add to JSON by hand."""
    if data.startswith((b"//", b"/*"), offset):
        return "JSON has no comments; remove this one"
    is_yaml = data.startswith(b"#", offset) or data.startswith(b"\n---", offset - 2) or "trailing comma" in error
    if is_yaml and len(data) >= HAND_WRITTEN_BYTES:
        return f"comments, --- and trailing commas are allowed only in JSON under {HAND_WRITTEN_BYTES // 2**20} MiB"
    return error


def check_count(objects: int) -> None:
    if objects > MAX_OBJECTS:
        raise TooManyObjectsError(f"the input is past the limit of {MAX_OBJECTS:,} objects")


def _flatten(value: Json, implied: Kind, lists: list[ListHeader]) -> Iterator[Document]:
    try:
        header = _read_header(value)
    except msgspec.ValidationError as error:
        raise ValueError(f"not a Kubernetes object ({error}): {_excerpt(value)}") from None
    if header is None:
        return
    api_version, kind = header.api_version or implied[0], header.kind or implied[1]
    if header.items is not msgspec.UNSET:
        lists.append(_list_header(header, kind.removesuffix("List")))
        yield from _items(header.items or [], (api_version, kind.removesuffix("List")), lists)
    elif kind and api_version:
        yield Document(api_version, kind, value)
    elif not kind and (exported := simulator_lists(value)) is not None:
        yield from _simulator_export(exported, lists)
    elif (fields := msgspec.json.decode(value)) != {}:
        if kind or (inferred := kind_by_fields(fields)) is None:
            raise ValueError(f"an object has no {'apiVersion' if kind else 'kind'}: {_excerpt(value)}")
        yield Document(*inferred, value)


def _items(items: list[msgspec.Raw], implied: Kind, lists: list[ListHeader]) -> Iterator[Document]:
    check_count(len(items))
    for item in items:
        yield from _flatten(item, implied, lists)


def _simulator_export(exported: dict[Kind, list[msgspec.Raw]], lists: list[ListHeader]) -> Iterator[Document]:
    message = "Berth places the simulator's pods by the default profile, whatever the export's schedulerConfig says."
    lists.append(ListHeader("", [kind for _, kind in exported], [Reason("scheduler-config-ignored", message)]))
    for kind, items in exported.items():
        yield from _items(items, kind, lists)


def _list_header(header: _Header, kind: str) -> ListHeader:
    if kind or header.warnings is None:
        return ListHeader(kind, [kind], [])
    try:
        snapshot = msgspec.convert({"warnings": header.warnings, "kinds": header.listed_kinds}, _SnapshotHeader)
    except msgspec.ValidationError:
        return ListHeader(kind, [], [])  # some other tool's List
    kinds = _ALWAYS_IN_SNAPSHOTS if snapshot.kinds is None else snapshot.kinds
    return ListHeader(kind, kinds, snapshot.warnings, _contexts(header.input), header.scheduler)


def _contexts(snapshot_input: object) -> list[str]:
    match snapshot_input:
        case {"context": str(context)}:
            return [context]
        case {"snapshotOf": list(contexts)}:  # a snapshot of snapshots
            return [each for each in contexts if isinstance(each, str)]
    return []


def _excerpt(value: Json) -> str:
    """Describes a document well enough to find it, without quoting its values: it may be a Secret."""
    match msgspec.json.decode(value):
        case {"metadata": {"name": name}}:
            return f"the one named {str(name)[:253]}"
        case dict() as fields:
            return f"the one with the fields {', '.join(list(fields)[:5])[:200]}"
        case list():
            return "a bare list; wrap it in a List's items"
    return "plain text; kubectl prints objects with -o json or -o yaml"
