"""Reads and writes the fixtures, and compares today's data with them."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[2]
FIXTURES = Path(__file__).parent / "fixtures"
PROSE = {"message", "fix", "detail", "note"}
_LINE = 200


def released(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def write(name, data):
    path = FIXTURES / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(_text(data, "") + "\n")


def _text(data, indent):
    """What fits on a line stays on one, which keeps the files short and their diffs readable."""
    if len(flat := json.dumps(data)) <= _LINE or not isinstance(data, dict | list):
        return flat
    inner = indent + " "
    if isinstance(data, dict):
        lines, ends = [f"{inner}{json.dumps(key)}: {_text(value, inner)}" for key, value in data.items()], "{}"
    else:
        lines, ends = [inner + _text(value, inner) for value in data], "[]"
    return ends[0] + "\n" + ",\n".join(lines) + "\n" + indent + ends[1]


def without_prose(data):
    """The `items` of a List are manifests, where a `message` is data."""
    if isinstance(data, dict):
        return {
            key: value if key == "items" else without_prose(value) for key, value in data.items() if key not in PROSE
        }
    return [without_prose(each) for each in data] if isinstance(data, list) else data


def changes(then, now, path=""):
    """Every difference, but for keys that were added."""
    if isinstance(then, dict) and isinstance(now, dict):
        gone = [f"{path}/{key} is gone" for key in then if key not in now]
        return gone + [each for key in then if key in now for each in changes(then[key], now[key], f"{path}/{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = enumerate(zip(then, now, strict=True))
        return [each for index, pair in pairs for each in changes(*pair, f"{path}/{index}")]
    if then == now and isinstance(then, bool) == isinstance(now, bool):
        return []
    return [f"{path} was {json.dumps(then)[:300]}, and is {json.dumps(now)[:300]}"]
