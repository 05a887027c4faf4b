import json

import pytest

from berth.errors import InputError
from berth.kube.objects.node import Node
from tests.builders import as_list, manifest, node
from tests.inventories import read_inventory
from tests.kube.reading import node_names, read, table, written, yaml_node

A, B = json.dumps(node("a")), json.dumps(node("b"))
TWO_DOCUMENTS = f"{yaml_node('a')}---\n{yaml_node('b')}"
BARE_ITEMS = [{"metadata": {"name": name}} for name in "ab"]
KYAML = """---
{
  apiVersion: "v1",
  items: [{
    apiVersion: "v1", kind: "Node", metadata: {name: "a",},
  }, {
    apiVersion: "v1", kind: "Node", metadata: {name: "b",},
  }],
  kind: "List",
}
"""

FORMS = {
    "a JSON List": as_list(node("a"), node("b")),
    "a typed list whose items have no kind": json.dumps({"kind": "NodeList", "apiVersion": "v1", "items": BARE_ITEMS}),
    "a list within a list": as_list(json.loads(as_list(node("a"))), node("b")),
    "a list with null items": A + '{"apiVersion": "v1", "kind": "PodList", "items": null}' + B,
    "concatenated JSON": A + B,
    "JSON lines": f"{A}\n\n{B}\n",
    "empty JSON objects": f"{{}}{A}{{ }}null {B}",
    "JSON whose strings look like YAML": A + json.dumps(node("b", meta={"annotations": {"a": 'x{1,} "# b: 😀'}})),
    "JSON parted by dashes": f"{A}\n---\n{B}\n",
    "JSON with a comment": as_list(node("a"), node("b")) + " # two nodes\n",
    "JSON with a trailing comma": f'{{"apiVersion": "v1", "kind": "List", "items": [{A}, {B},]}}',
    "YAML documents": TWO_DOCUMENTS,
    "empty YAML documents": f"---\n# nothing\n---\n{TWO_DOCUMENTS}---\n{{}}\n---\nnull\n...\n",
    "a YAML List": f"apiVersion: v1\nitems:\n- {A}\n- {B}\nkind: List\n",
    "a typed YAML list that states its kind last": f"apiVersion: v1\nitems: {BARE_ITEMS}\nkind: NodeList\n",
    "KYAML": KYAML,
    "joined files that each have a BOM": f"\ufeff{yaml_node('a')}---\n\ufeff{yaml_node('b')}",
    "unknown kinds": as_list(node("a"), manifest("v1", "ServiceAccount", "x", spec=3), node("b")),
    "another project's kind of the same name": as_list(node("a"), manifest("longhorn.io/v1", "Node", "x"), node("b")),
    "unknown fields": as_list(node("a", future=[1]), node("b", meta={"managedFields": [{"fieldsV1": {"f:a": {}}}]})),
    "null fields": as_list(node("a", taints=None), node("b", meta={"labels": None, "creationTimestamp": None})),
}


@table("content", FORMS)
def test_reads(tmp_path, content):
    assert node_names(read(tmp_path, content)) == ["a", "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@table(
    "text",
    {
        "JSON": json.dumps(node("a", meta={"annotations": {"who": "Zoë 😀"}}), indent=2, ensure_ascii=False),
        "YAML": "---\n" + yaml_node("a", "  annotations:\n    who: Zoë 😀\n"),
    },
)
def test_encodings_and_line_ends_do_not_change_the_text(tmp_path, text, newline, encoding):
    (found,) = read(tmp_path, text.replace("\n", newline).encode(encoding)).of(Node)
    assert found.metadata.annotations == {"who": "Zoë 😀"}


def test_a_null_label_is_the_empty_string(tmp_path):
    (found,) = read(tmp_path, yaml_node("a", "  labels:\n    role:\n")).of(Node)
    assert found.metadata.labels == {"role": ""}


@table("content", {"no bytes": "", "only a comment": "# nothing\n", "an empty List": as_list()})
def test_a_file_with_no_objects_gets_a_warning(tmp_path, content):
    assert [warning.code for warning in read(tmp_path, content).warnings] == ["empty-input"]


@table("form", {"YAML does": (yaml_node("a"), ["large-yaml"]), "JSON does not": (A, [])})
def test_a_large_file_gets_the_hint_that_json_is_faster(tmp_path, form):
    content, codes = form
    assert [warning.code for warning in read(tmp_path, content + "\n" * 10 * 2**20).warnings] == codes


def test_a_folder_is_read_in_name_order_without_hidden_and_other_files(tmp_path):
    for file in ("c.YML", "a.json", "b/deep.yaml", ".git/x.yaml", ".x.yaml", "notes.txt"):
        written(tmp_path, yaml_node(file[0]), file)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert node_names(read_inventory([str(tmp_path)])) == ["a", "b", "c"]


@table(
    ("name", "message"),
    {
        "a missing file": ("gone.yaml", "gone.yaml: No such file"),
        "a folder with no manifests": (".", "the folder holds no .json, .yaml, .yml files"),
        "an empty name, as an unset variable gives": ("", "empty name"),
        "a name that is too long": ("x" * 300, "File name too long"),
        "a URL": ("https://example.invalid/app.yaml", "does not fetch URLs"),
    },
)
def test_refuses(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        read_inventory([name])


def test_closed_standard_input_is_bad_usage(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="standard input: closed"):
        read_inventory(["-"])


def test_reading_reports_progress(tmp_path):
    file, calls = written(tmp_path, as_list(node(f"n{n}") for n in range(1000))), []
    read_inventory([file], lambda *call: calls.append(call))
    assert calls == [(f"Reading {file}", done, None) for done in (0, 500, 1000)]
