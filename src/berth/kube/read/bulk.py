"""Decodes a batch of a dump's items in one pass. The result is what `split_documents` and `decode_object` would give.

Only pods, nodes and volumes are decoded here. Every other item becomes a Document.
"""

from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, defstruct, field, structs

from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject, Model
from berth.kube.objects.node import Node
from berth.kube.objects.storage import CSINode, PersistentVolume, PersistentVolumeClaim, VolumeAttachment
from berth.kube.read.documents import Document
from berth.kube.read.input_limits import MAX_NESTING
from berth.kube.read.nesting import is_too_deep
from berth.kube.read.replicas import PodItem, Replicas
from berth.kube.read.salvage import decoder_for

_ABSENT: Any = UNSET


class _Header(Model):
    api_version: Annotated[str, Meta(min_length=1)]
    kind: Annotated[str, Meta(min_length=1)]
    items: Raw = _ABSENT


class _Undecoded(Struct, rename="camel", tag_field="kind", gc=False, forbid_unknown_fields=True, omit_defaults=True):
    """An item that becomes a Document."""

    api_version: Annotated[str, Meta(min_length=1)]
    metadata: Raw
    spec: Raw = _ABSENT
    status: Raw = _ABSENT


def _item_type(kind: type[KubeObject]) -> type[Struct]:
    """A type with the kind's fields, `metadata` last, and then the apiVersion."""
    new_field: Any = field
    fields: list[Any] = [
        (
            each.name,
            each.type,
            new_field(name=each.encode_name, default=each.default, default_factory=each.default_factory),
        )
        for each in structs.fields(kind)
    ]
    fields += [("apiVersion", Literal[kind.api_version])]
    fields += [] if "status" in kind.__struct_fields__ else [("status", Raw, UNSET)]
    return defstruct(
        kind.__name__, fields, tag_field="kind", tag=True, gc=False, kw_only=True, forbid_unknown_fields=True
    )


_KINDS = {_item_type(kind): kind for kind in (PersistentVolume, PersistentVolumeClaim, VolumeAttachment, Node, CSINode)}
_OTHER_NAMES = {spec.name for spec in REGISTRY} - {"Pod", *(kind.__name__ for kind in _KINDS.values())}
_ANY_ITEM = reduce(
    or_, [PodItem, *_KINDS, *(defstruct(name, [], bases=(_Undecoded,), tag=name) for name in _OTHER_NAMES)]
)
_ITEMS = list[_ANY_ITEM]  # type: ignore[valid-type]


class BulkDecoder:
    def __init__(self) -> None:
        self._replicas = Replicas()
        self._decode = decoder_for(_ITEMS).decode

    def items(self, batch: bytes) -> list[KubeObject | Document] | None:
        """The items of a JSON array, in order. None if they cannot be read apart from their List, or are invalid."""
        try:
            items = [self._decoded(item) for item in self._decode(batch)]
        except (ValueError, RecursionError):
            items = _documents(batch)
        # Only documents keep JSON for later code to walk. An item is two levels down in its file.
        kept = (bytes(item.json) for item in items if type(item) is Document)
        return items if items and not any(is_too_deep(json, MAX_NESTING - 2) for json in kept) else None

    def _decoded(self, item: Any) -> KubeObject | Document:
        """Raises ValueError for an object that only `decode_object` can read."""
        if (its_type := type(item)) is not PodItem and its_type not in _KINDS:
            return Document(item.api_version, its_type.__name__, msgspec.json.encode(item))
        meta = item.metadata
        may_lack_namespace = meta.namespace == "default" and not (meta.uid and meta.creation_timestamp)  # for -n
        if may_lack_namespace or meta.unreadable or not (meta.name and meta.namespace):
            raise ValueError("the metadata is not complete")
        if its_type is PodItem:
            return self._replicas.pod(item)
        kind = _KINDS[its_type]
        return kind(*structs.astuple(item)[: len(kind.__struct_fields__) - 1], metadata=meta)


def _documents(batch: bytes) -> list[KubeObject | Document]:
    """Empty unless each item is one object that states its kind."""
    try:
        items = [(decoder_for(_Header).decode(raw), raw) for raw in msgspec.json.decode(batch, type=list[Raw])]
    except (ValueError, RecursionError):
        return []
    if any(header.items is not _ABSENT for header, _ in items):
        return []
    return [Document(header.api_version, header.kind, raw) for header, raw in items]
