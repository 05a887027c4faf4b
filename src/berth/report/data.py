"""Results for programs."""

import msgspec

from berth.kube.yaml_scalars import plain_scalar


def as_json(result: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result), indent=2) + b"\n"


def as_yaml(result: object) -> bytes:
    import yaml

    class Dumper(yaml.CSafeDumper):
        """Also quotes what only kubectl would take for a boolean or a number, such as `y` and `1e3`."""

    def represent_text(dumper: Dumper, text: str) -> yaml.ScalarNode:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if plain_scalar(text) == text else '"')

    Dumper.add_representer(str, represent_text)
    # Through JSON, so that no two parts are one object and come out as an alias.
    tree = msgspec.json.decode(msgspec.json.encode(result))
    return yaml.dump(tree, Dumper=Dumper, sort_keys=False, allow_unicode=True, encoding="utf-8")
