import io
import json
import os
from pathlib import Path

import pytest

from berth.errors import InputError
from berth.kube.read import input_limits
from berth.kube.read.nesting import is_too_deep
from tests.builders import as_list, cluster_of, node, stateful_set, workload
from tests.inventories import read_inventory
from tests.kube.reading import node_names, read, refusal, table, written, yaml_node


def nested(levels):
    return "[" * levels + "]" * levels


def test_a_file_past_the_size_limit_is_not_read(tmp_path):
    file = written(tmp_path, "")
    os.truncate(file, 8 * 2**30 + 1)
    with pytest.raises(InputError, match="larger than the limit of 8 GiB"):
        read_inventory([file])


def test_the_size_limit_holds_for_standard_input(monkeypatch):
    monkeypatch.setattr("berth.kube.read.sources.MAX_FILE_BYTES", 10)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b" " * 11)))
    with pytest.raises(InputError, match="standard input: larger than the limit"):
        read_inventory(["-"])


def test_the_object_limit_spans_files(tmp_path, monkeypatch):
    monkeypatch.setattr("berth.kube.read.documents.MAX_OBJECTS", 2)
    file = written(tmp_path, yaml_node("a"))
    assert node_names(read_inventory([file] * 2)) == ["a"]
    with pytest.raises(InputError, match="past the limit of 2 objects"):
        read_inventory([file] * 3)


@pytest.mark.parametrize("levels", [200, 2000])
def test_yaml_nests_to_200_levels_and_no_further(tmp_path, levels):
    assert node_names(read(tmp_path, yaml_node("a", f"x: {nested(199)}"))) == ["a"]
    assert (
        refusal(tmp_path, yaml_node("a", f"x: {nested(levels)}"))
        == "line 5: nested deeper than the limit of 200 levels"
    )


@pytest.mark.parametrize("levels", [200, 10**6])
def test_json_nests_to_200_levels_and_no_further(tmp_path, levels):
    start = json.dumps(node("a"))[:-1]
    assert node_names(read(tmp_path, f'{start}, "x": {nested(199)}}}')) == ["a"]
    assert refusal(tmp_path, f'{start}, "x": {nested(levels)}}}') == "nested deeper than the limit of 200 levels"


@pytest.mark.parametrize("padding", [0, *range(2**19 - 8, 2**19 + 1)])
def test_brackets_in_text_are_no_nesting_wherever_a_large_file_is_cut(padding):
    text = "x" * padding + '\\"\\' + "[" * 300 + "\\"
    assert [is_too_deep(f"[{json.dumps(text)},{nested(levels)}]".encode()) for levels in (199, 200)] == [False, True]


def test_aliases_do_not_get_round_the_limit_on_nesting(tmp_path):
    content = yaml_node("a", f"x: &x {nested(150)}\nz: {'[' * 150}*x{']' * 150}")
    assert refusal(tmp_path, content) == "nested deeper than the limit of 200 levels"


@table(
    "content",
    {
        "a JSON List": as_list([node("")] * 3),
        "concatenated JSON": json.dumps(node("")) * 3,
        "YAML documents": "---\n".join([yaml_node("")] * 3),
        "a YAML List": "items:\n" + "- apiVersion: v1\n  kind: Node\n" * 3,
    },
)
def test_too_many_objects_in_one_file_are_refused_before_any_is_checked(tmp_path, monkeypatch, content):
    monkeypatch.setattr("berth.kube.read.documents.MAX_OBJECTS", 2)
    assert refusal(tmp_path, content) == "the input is past the limit of 2 objects"


def test_the_entries_of_an_objects_own_list_are_not_objects(tmp_path, monkeypatch):
    monkeypatch.setattr("berth.kube.read.documents.MAX_OBJECTS", 2)
    assert node_names(read(tmp_path, yaml_node("a", "rules:\n" + "- verbs: []\n" * 3))) == ["a"]


@table(
    "content",
    {
        "in one object": "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
        "over many objects": f"a: &a {'x' * 100_000}\nitems:\n" + "- {apiVersion: v1, kind: Other, x: *a}\n" * 300,
    },
)
def test_aliases_may_not_expand_without_end(tmp_path, content):
    assert "aliases expand past the limit" in refusal(tmp_path, content)


@table(
    ("big", "field"),
    {
        "Deployment": (workload("Deployment", "w", replicas=500_001), "spec.replicas"),
        "StatefulSet": (workload("StatefulSet", "w", replicas=2**31 - 1), "spec.replicas"),
        "Job": (workload("Job", "w", parallelism=500_001), "spec.parallelism"),
    },
)
def test_too_many_replicas_are_refused(tmp_path, big, field):
    cause = "takes the pods still to be made past the limit of 500,000"
    assert refusal(tmp_path, as_list(big)) == f"{big['kind']}/default/w: {field}: {cause}"


def test_the_replica_limit_spans_workloads():
    with pytest.raises(InputError, match=r"Deployment/default/b: spec\.replicas"):
        cluster_of(workload("Deployment", "a", replicas=500_000), workload("Deployment", "b"))


def test_too_many_volumes_are_refused(tmp_path):
    cause = "takes the volumes of pods still to be made past the limit of 1,000,000"
    big = stateful_set("db", 333_334, claims=["a", "b"])
    assert refusal(tmp_path, as_list(big)) == f"StatefulSet/default/db: spec.replicas: {cause}"


def test_the_manual_states_the_limits_that_are_enforced():
    page = (Path(__file__).parents[2] / "docs" / "input.md").read_text(encoding="utf-8")
    figures = [
        f"{input_limits.MAX_FILE_BYTES // 2**30} GiB",
        f"{input_limits.MAX_OBJECTS:,}",
        f"{input_limits.MAX_NESTING} levels",
        f"{input_limits.MAX_ALIAS_BYTES_PER_OBJECT // 2**20} MiB an object",
        f"{input_limits.MAX_ALIAS_GROWTH} times",
        f"{input_limits.MAX_MADE_UP_PODS:,}",
        f"{input_limits.MAX_MADE_UP_VOLUMES:,}",
        f"FleetWorkloads, in all | {input_limits.MAX_INSTANCES_IN_FILES:,}",
        f"{input_limits.MAX_ADDED_NODES:,}",
    ]
    assert [figure for figure in figures if figure not in page] == []
