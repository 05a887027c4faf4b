"""JSON values as YAML. Events go straight to the C emitter, since `yaml.dump` spends most of its time in Python."""

from functools import lru_cache
from typing import Any

import yaml

from berth.kube.read.yaml_scalars import Scalar, plain_scalar

_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()
_TEXT = yaml.resolver.Resolver.DEFAULT_SCALAR_TAG
_resolve: Any = yaml.resolver.Resolver().resolve


def yaml_text(tree: object) -> bytes:
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    _add_events(tree, events)
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return str(yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True)).encode()


def _add_events(value: Any, events: list[yaml.Event]) -> None:
    if isinstance(value, dict):
        events.append(_MAPPING[0])
        for key, item in value.items():
            events.append(_scalar(key))
            _add_events(item, events)
        events.append(_MAPPING[1])
    elif isinstance(value, list):
        events.append(_SEQUENCE[0])
        for item in value:
            _add_events(item, events)
        events.append(_SEQUENCE[1])
    else:
        events.append(_scalar(value))


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: Scalar) -> yaml.ScalarEvent:
    """The YAML event for a scalar.

    It also quotes what only kubectl would read as a boolean or a number, such as `y`.
    """
    if not isinstance(value, str):
        text = yaml.representer.SafeRepresenter().represent_data(value).value
        return yaml.ScalarEvent(None, None, (True, False), text)
    may_be_plain = _resolve(yaml.ScalarNode, value, (True, False)) == _TEXT
    style = None if plain_scalar(value) == value else '"'
    return yaml.ScalarEvent(None, None, (may_be_plain, True), value, style=style)
