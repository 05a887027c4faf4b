"""The command lines whose answers are pinned, and the JSON fields that answers have."""

from collections import defaultdict

_INPUTS, _FIXTURES = "tests/release/inputs", "tests/release/fixtures"
_ASKED = {
    "examples/attach-limits": {
        "plan": "plan",
        "doctor": "doctor",
        "explain": "explain default/db-3",
        "upgrade": "upgrade plan --profile fastest",
        "limits": "limits",
        "snapshot": "snapshot",
    },
    "examples/autoscaler.yaml": {"plan": "plan", "doctor": "doctor", "snapshot": "snapshot"},
    "examples/fleet": {"place": "place", "doctor": "doctor"},
    "examples/scale-down.yaml": {
        "plan": "plan --scale-down",
        "doctor": "doctor --fail-on warning",
        "explain": "explain default/web-1",
        "upgrade": "upgrade plan --profile fastest",
    },
    "examples/shared-limits.yaml": {"limits": "limits", "render": "limits --render", "plan": "plan"},
    "examples/upgrade.yaml": {"upgrade": "upgrade plan", "plan": "plan --scoring pack", "doctor": "doctor"},
    # These fill the fields that the examples leave null or empty.
    f"{_INPUTS}/crowded.yaml": {
        "plan": "plan --scale-down",
        "doctor": "doctor",
        "explain": "explain default/lost",
        "limits": "limits",
    },
    f"{_INPUTS}/managed.yaml": {"upgrade": "upgrade plan --platform rosa-hcp --profile fastest --profile zone-age"},
    f"{_INPUTS}/hub.yaml": {"place": "place"},
    # What the release stored.
    f"{_FIXTURES}/snapshot.json": {
        "plan": "plan --scale-down",
        "doctor": "doctor",
        "upgrade": "upgrade plan --profile fastest",
        "limits": "limits",
    },
    f"{_FIXTURES}/resources.json": {"plan": "plan", "place": "place"},
}
LINES = {
    f"{path.rpartition('/')[2].partition('.')[0]}.{name}": f"{command} -f {path} -o json"
    for path, commands in _ASKED.items()
    for name, command in commands.items()
}

_MAPS = {"attachLimits", "attachLimitSources", "moves", "requests", "scores"}  # their keys are data
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def json_fields(results):
    """For each kind of result, the JSON types seen at each path."""
    found = defaultdict(lambda: defaultdict(set))
    for result in results:
        for path, kind in _typed_paths(result, ""):
            found[result["kind"]][path].add(kind)
    return {kind: {path: sorted(paths[path]) for path in sorted(paths) if path} for kind, paths in found.items()}


def _typed_paths(data, path):
    yield path, _TYPES.get(type(data), "null")
    if isinstance(data, list):
        for each in data:
            yield from _typed_paths(each, f"{path}[]")
    elif isinstance(data, dict) and path != ".items[]":
        for key, value in data.items():
            yield from _typed_paths(value, f"{path}.{'*' if path.rpartition('.')[2] in _MAPS else key}")
