"""Decodes one JSON document into a typed object, or raises an error that names the bad field."""

import re
from functools import cache, lru_cache
from typing import Any, cast

import msgspec

from berth.kube.objects.meta import AnyKind
from berth.kube.objects.pod import Pod, PodDocument, pod_from_document
from berth.kube.quantity import Quantity, parse_quantity

Json = bytes | msgspec.Raw

_STRING_MAPS = frozenset({"annotations", "labels", "matchLabels", "nodeSelector", "parameters"})
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_parse_text = lru_cache(maxsize=8192)(parse_quantity)


def _quantity(_: type, value: object) -> Quantity:
    return _parse_text(str(value))


@cache
def _decoder(kind: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(PodDocument if kind is Pod else kind, dec_hook=_quantity)


def decode_object(kind: type[AnyKind], document: Json) -> AnyKind:
    """Decodes the document as `kind`. Raises ValueError with the field and the cause."""
    decoder = _decoder(kind)
    try:
        decoded = decoder.decode(document)
    except msgspec.ValidationError:
        # Null means unset in every field, and 3.0 is 3. Both are rare, so they are dealt with here, not in every type.
        tree = _normalized(msgspec.json.decode(document))
        if (problem := _problem(decoder, tree)) is not None:
            raise ValueError(_name_field(problem, decoder, tree)) from None
        decoded = decoder.decode(msgspec.json.encode(tree))
    if not decoded.metadata.namespace:
        decoded.metadata.namespace = "default"
    return cast(AnyKind, pod_from_document(decoded) if kind is Pod else decoded)


def _normalized(value: Any, field: str = "") -> Any:
    if isinstance(value, list):
        return [_normalized(item) for item in value if item is not None]
    if not isinstance(value, dict):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    if field in _STRING_MAPS and not value.keys() & {"matchLabels", "matchExpressions"}:
        return {key: "" if item is None else item for key, item in value.items()}
    return {key: _normalized(item, key) for key, item in value.items() if item is not None}


def _problem(decoder: msgspec.json.Decoder[Any], tree: Any) -> str | None:
    try:
        decoder.decode(msgspec.json.encode(tree))
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _name_field(problem: str, decoder: msgspec.json.Decoder[Any], tree: Any) -> str:
    cause, separator, path = problem.rpartition(" - at `$")
    if not separator:
        return problem
    path = path.removesuffix("`")
    if path.endswith("[...]"):
        path = path.removesuffix("[...]")
        path += f"[{_offending_key(problem, decoder, tree, path)}]"
    if re.match(r"Expected `str`, got `(int|float|bool)`", cause):
        cause += "; put the value in quotes"
    return f"{path.removeprefix('.')}: {cause}"


def _offending_key(problem: str, decoder: msgspec.json.Decoder[Any], tree: Any, path: str) -> str:
    """msgspec does not say which entry of a map was wrong, so remove entries until the problem changes."""
    entries = tree
    for field, index in _PATH_STEP.findall(path):
        entries = entries[field or int(index)]
    for key in list(entries)[:1000]:
        del entries[key]
        if _problem(decoder, tree) != problem:
            return str(key)
    return "..."
