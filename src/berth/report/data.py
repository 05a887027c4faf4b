"""Encodes results as JSON or YAML."""

import msgspec


def as_json(result: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result), indent=2) + b"\n"


def as_yaml(result: object) -> bytes:
    from berth.report.yaml_text import yaml_text  # other formats need not pay for importing PyYAML

    return yaml_text(msgspec.json.decode(msgspec.json.encode(result)))
