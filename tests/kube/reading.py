"""Short ways to read bytes as a file, and to write a table of cases."""

import pytest

from berth.cluster.prepare import prepare_cluster
from berth.errors import InputError
from berth.kube.objects.node import Node
from tests.inventories import read_inventory


def table(names, cases):
    return pytest.mark.parametrize(names, cases.values(), ids=cases.keys())


def written(folder, content, name="in.yaml"):
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(file)


def read(folder, content):
    return read_inventory([written(folder, content)])


def node_names(inventory):
    return [found.name for found in inventory.of(Node)]


def refusal(folder, content):
    """The message, after the name of the file."""
    with pytest.raises(InputError) as raised:
        prepare_cluster(read(folder, content))
    file, _, message = str(raised.value).partition(": ")
    assert file == str(folder / "in.yaml")
    return message


def yaml_node(name, more=""):
    return f"apiVersion: v1\nkind: Node\nmetadata:\n  name: {name}\n{more}"


def stored(day=1):
    """Metadata that only an API server writes."""
    return {"uid": f"uid-{day}", "creationTimestamp": f"2026-01-{day:02}T00:00:00Z"}
