"""Converts YAML to JSON documents. It works on the parser's events, so that a List is never in memory whole."""

import codecs
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from berth.kube.read.input_limits import MAX_ALIAS_BYTES_PER_OBJECT, MAX_ALIAS_GROWTH, MAX_NESTING
from berth.kube.read.nesting import TOO_DEEP
from berth.kube.read.yaml_scalars import plain_scalar

_TYPED_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("bool", "float", "int", "null"))


def yaml_documents(data: bytes) -> Iterator[bytes]:
    """Yields each YAML document, or item of a List, as JSON. Raises ValueError with the line and the cause."""
    data = data.replace(b"\n" + codecs.BOM_UTF8, b"\n")  # concatenated files each keep their byte order mark
    try:
        yield from _Reader(data).documents()
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        if "maximum nesting depth" in str(error.problem):  # libyaml reads ahead, so its own limit can come first
            raise ValueError(f"{line}{TOO_DEEP}") from None
        raise ValueError(f"{line}not valid YAML: {error.problem} {error.context or ''}".rstrip()) from None
    except yaml.reader.ReaderError as error:
        line_number = data.count(b"\n", 0, error.position) + 1
        raise ValueError(f"line {line_number}: not UTF-8 or UTF-16 text: {error.reason}") from None


def _refusal(event: yaml.Event, cause: str) -> ValueError:
    return ValueError(f"line {event.start_mark.line + 1}: {cause}" if event.start_mark else cause)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._events: Iterator[yaml.Event] = yaml.parse(data, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}  # each value, with the size of its JSON
        self._aliased_in_object = 0
        self._alias_allowance = MAX_ALIAS_BYTES_PER_OBJECT + MAX_ALIAS_GROWTH * len(data)

    def documents(self) -> Iterator[bytes]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield from self._document(next(self._events))

    def _document(self, start: yaml.Event) -> Iterator[bytes]:
        self._aliased_in_object = 0
        if not isinstance(start, yaml.MappingStartEvent):
            if (value := self._value(start, 0)) is not None:
                yield msgspec.json.encode(value)
            return
        fields: dict[str, Any] = {}
        written = set()
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, first = self._key(event), next(self._events)
            if key in written:
                raise _refusal(event, f"{key!r} appears twice in one document; put a line of --- between objects")
            written.add(key)
            if key == "items" and isinstance(first, yaml.SequenceStartEvent):
                fields[key] = []
                yield from self._list_items(fields[key])
            else:
                self._assign(fields, key, first, 1)
        yield msgspec.json.encode(fields)

    def _list_items(self, without_kind: list[msgspec.Raw]) -> Iterator[bytes]:
        """Yields a list's items.

        Those with no kind go into `without_kind`, since the list may state its own kind last.
        """
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self._aliased_in_object = 0
            item = self._value(event, 2)
            if isinstance(item, dict) and item.get("kind") and item.get("apiVersion"):
                yield msgspec.json.encode(item)
            else:
                without_kind.append(msgspec.Raw(msgspec.json.encode(item)))

    def _value(self, event: yaml.Event, depth: int) -> Any:
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = plain_scalar(event.value) if event.implicit[0] or event.tag in _TYPED_TAGS else event.value
        elif isinstance(event, yaml.AliasEvent):
            return self._aliased(event)
        elif depth >= MAX_NESTING:
            raise _refusal(event, TOO_DEEP)
        elif isinstance(event, yaml.MappingStartEvent):
            value = {}
            while not isinstance(key := next(self._events), yaml.MappingEndEvent):
                self._assign(value, self._key(key), next(self._events), depth + 1)
        else:
            assert isinstance(event, yaml.SequenceStartEvent)
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, depth + 1))
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, len(msgspec.json.encode(value)))
        return value

    def _key(self, event: yaml.Event) -> str:
        if isinstance(event, yaml.CollectionStartEvent):
            raise _refusal(event, "a key must be text; if this is a {{ template }}, render it first")
        key = self._value(event, 0)
        return key if isinstance(key, str) else msgspec.json.encode(key).decode()

    def _assign(self, mapping: dict[str, Any], key: str, event: yaml.Event, depth: int) -> None:
        value = self._value(event, depth)
        if key != "<<":
            mapping[key] = value
            return
        # As in kubectl, a merge overrides keys written before it, and the first of several merges wins.
        for merged in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(merged, dict):
                raise _refusal(event, "<< merges only mappings")
            mapping.update(merged)

    def _aliased(self, event: yaml.AliasEvent) -> Any:
        if event.anchor not in self._anchors:
            raise _refusal(event, f"alias *{event.anchor} has no finished anchor before it")
        value, size = self._anchors[event.anchor]
        self._aliased_in_object += size
        self._alias_allowance -= size
        if self._aliased_in_object > MAX_ALIAS_BYTES_PER_OBJECT or self._alias_allowance < 0:
            limit = f"{MAX_ALIAS_BYTES_PER_OBJECT // 2**20} MiB an object, or {MAX_ALIAS_GROWTH} times the file"
            raise _refusal(event, f"aliases expand past the limit of {limit}")
        return value
