"""Reading a large dump in batches gives what reading it one document at a time gives."""

import copy
import json

import pytest
from msgspec import inspect

from benchmarks.synthetic import ZONES, App, node_name, nodes, stored
from berth.errors import InputError
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.pod import Pod, PodDocument
from berth.kube.read.files import fill_inventory, note_left_out, sourced_documents
from berth.kube.read.inventory import Inventory
from berth.kube.read.nesting import is_too_deep
from berth.kube.read.scope import Scope
from berth.limits.subjects import Subjects, find_subjects
from berth.limits.survey import survey
from tests import builders as make
from tests.properties.fuzzing import as_json, damaged, fuzzed, stretched

TYPES = {kind.__name__: inspect.type_info(kind) for kind in REGISTRY.kinds} | {"Pod": inspect.type_info(PodDocument)}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("berth.kube.read.batches._BATCH_BYTES", 4000)
    monkeypatch.setattr("berth.kube.read.batches.HAND_WRITTEN_BYTES", 5000)
    monkeypatch.setattr("berth.kube.read.documents.HAND_WRITTEN_BYTES", 5000)


def pod_of(chance, app, number):
    node = node_name(number % 3)
    if chance.random() < 0.15:
        return copy.deepcopy(app.lean_pod(number, node))
    pod = copy.deepcopy(app.pod(number, node, f"data-{number}" if chance.random() < 0.3 else None))
    spec, status = pod["spec"], pod["status"]
    if chance.random() < 0.3:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        terms = chance.choice([[term], [term], [term, term]])
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        if chance.random() < 0.2:
            other = {"matchFields": [term["matchFields"][0] | {"values": ["a"]}]}
            preferred = [{"weight": 1, "preference": other}]
            required = {"preferredDuringSchedulingIgnoredDuringExecution": preferred} | required
        spec["affinity"] = spec.get("affinity", {}) | {"nodeAffinity": required}
    if chance.random() < 0.3:
        spec["hostname"] = pod["metadata"]["labels"]["name"] = pod["metadata"]["name"]
    if chance.random() < 0.2:
        spec["volumes"].append(chance.choice([{"name": "a", "emptyDir": {}}, {"name": "b", "hostPath": {"path": "/"}}]))
    if chance.random() < 0.2:
        status["conditions"].append({"type": "PodResizePending", "reason": chance.choice(["Infeasible", "Deferred"])})
    if chance.random() < 0.2:
        pod["metadata"]["annotations"] = {"ip": str(number % 2)}
    if chance.random() < 0.03:
        spec["terminationGracePeriodSeconds"] = 10**9
    status["containerStatuses"][0]["restartCount"] = chance.choice([0, 0, 0, 2])
    return pod


def objects(chance):
    found = list(nodes(3))
    for app in (App(0), App(1, spread=True)):
        found += [app.replica_set(), *app.bound_volume(f"data-{app.name}", ZONES[0])]
        found += [pod_of(chance, app, number) for number in range(8)]
    source = {"attacher": "a", "nodeName": "n", "source": {"persistentVolumeName": "v"}}
    found.insert(chance.randrange(len(found)), stored("storage.k8s.io/v1", "VolumeAttachment", "a", spec=source))
    return found


def changed(chance, item):
    """The item with a fault, or something else that a List may hold."""
    match chance.randrange(12):
        case 0 | 1 | 2:
            return damaged(chance, item)
        case 3:
            return item | {
                "metadata": {"name": item["metadata"]["name"]} | chance.choice([{}, {"namespace": "team-0"}])
            }
        case 4:
            return {"apiVersion": "v1", "kind": "List", "metadata": {}, "items": [item, item]}
        case 5:
            return stored("v1", "ConfigMap", "c", data={"a": '},{"apiVersion":"v1","kind":"Pod","metadata":{}}'})
        case 6:
            deep = json.loads("[" * (levels := chance.randint(195, 198)) + "]" * levels)
            return App(2).replica_set() | {"spec": {"x": deep}}
    return stretched(chance, item, TYPES[item["kind"]])


def dump(chance):
    items = objects(chance)
    for original in chance.sample(items, chance.randint(0, 3)):
        position = chance.randrange(len(items))
        items[position : position + chance.randint(0, 1)] = [changed(chance, original)]
    head = chance.choice([{}, {"warnings": [], "input": {"context": "prod", "items": [1]}, "listedKinds": ["Job"]}])
    whole = {"apiVersion": "v1", **head, "items": items, "kind": "List"}
    data = as_json(whole)
    match chance.randrange(12):
        case 0:
            return data[: chance.randrange(len(data))]
        case 1:
            return data + b"\n" + as_json(whole | {"items": objects(chance)})
        case 2:
            return data.decode("latin-1").encode(chance.choice(["utf-16", "utf-8-sig"]))
        case 3:
            return json.dumps(whole, indent=4, sort_keys=True).encode()
        case 4:
            return data.replace(b'], "kind": "List"', b',], "kind": "List"')
    return data


def read(path, in_bulk, without=()):
    """All that was read, or the error, and how many documents it took."""
    inventory, documents, scope = Inventory(), [], Scope("chosen", without)
    add_all = scope.applied_to(inventory.add_all) if in_bulk else None

    def counted():
        for each in sourced_documents([str(path)], inventory, add_all=add_all):
            documents.append(each)
            yield each

    try:
        fill_inventory(inventory, scope.apply(counted()))
        note_left_out(inventory, scope.left_out)
    except InputError as error:
        return str(error), len(documents)
    state = vars(inventory) | {"_objects": {kind: list(inventory.by_key(kind).items()) for kind in REGISTRY.kinds}}
    state["_sources"] = [inventory.locate(each) for kind in REGISTRY.kinds for each in inventory.of(kind)]
    del state["_main_source"]
    state["workload_documents"] = {
        ref: json.loads(each.json.decode("latin-1"), parse_int=str)
        for ref, (_, each) in inventory.workload_documents.items()
    }
    return state, len(documents)


@fuzzed(100, dump)
def test_batches_give_the_same_objects_and_errors(tmp_path, data):
    (path := tmp_path / "dump.json").write_bytes(data)
    (in_bulk, _), (plainly, _) = read(path, in_bulk=True), read(path, in_bulk=False)
    if isinstance(plainly, str) and ("not valid JSON" in plainly or "nested deeper" in plainly):
        # Batches come to a bad object before they come to a later fault of the file.
        assert in_bulk == plainly or (isinstance(in_bulk, str) and "not valid JSON" not in in_bulk)
    else:
        assert in_bulk == plainly


@fuzzed(25)
def test_batches_leave_out_the_same_objects(tmp_path, chance):
    (path := tmp_path / "dump.json").write_text(json.dumps({"items": (items := objects(chance)), "kind": "List"}))
    metas = [(each["kind"], each["metadata"]) for each in chance.sample(items, 3)]
    without = ["/".join(filter(None, (kind, meta.get("namespace"), meta["name"]))) for kind, meta in metas]
    (in_bulk, fewer), (plainly, documents) = (read(path, in_bulk, without) for in_bulk in (True, False))
    assert in_bulk == plainly
    assert in_bulk["superseded"]
    assert fewer < documents


@fuzzed(25, dump)
def test_batches_give_the_same_limits(tmp_path, data):
    (path := tmp_path / "dump.json").write_bytes(data)

    def limits(in_bulk):
        subjects = Subjects()
        documents = sourced_documents([str(path)], Inventory(), add_all=subjects.add_all if in_bulk else None)
        try:
            return survey(find_subjects(documents, subjects), suggest=True)
        except InputError:
            return None

    assert limits(in_bulk=True) == limits(in_bulk=False)


@pytest.mark.parametrize("form", [{}, {"indent": 4, "sort_keys": True}, {"separators": (",", ":")}])
def test_only_the_end_of_an_ordinary_dump_is_read_as_documents(tmp_path, form):
    items = [App(number % 3).pod(number, "n") for number in range(50)]
    (path := tmp_path / "dump.json").write_text(
        json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, **form)
    )
    assert read(path, in_bulk=True)[1] <= 3


def test_a_replica_without_a_uid_does_not_hide_the_long_grace_period_of_the_others(tmp_path):
    pods = [copy.deepcopy(App(0).pod(number, "n")) for number in range(20)]
    for pod in pods:
        pod["spec"]["terminationGracePeriodSeconds"] = 10**9
    del pods[0]["metadata"]["uid"]
    items = [App(1).pod(number, "n") for number in range(5)] + pods
    (path := tmp_path / "dump.json").write_text(json.dumps({"items": items, "kind": "List"}, indent=4))
    read_pods = read(path, in_bulk=True)[0]["_objects"][Pod][5:]
    assert [bool(pod.metadata.unreadable) for _, pod in read_pods] == [False] + [True] * 19


def test_a_large_list_of_manifests_is_not_taken_for_a_dump(tmp_path):
    items = [make.pod(f"p{number}", meta={"namespace": "shop"}) for number in range(100)]
    (path := tmp_path / "manifests.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    in_bulk, plainly = read(path, in_bulk=True)[0], read(path, in_bulk=False)[0]
    assert "Pod" in in_bulk["unlisted"]
    assert in_bulk == plainly


def test_a_dump_that_was_cut_short_is_refused_with_its_own_line(tmp_path):
    text = json.dumps({"items": [App(0).pod(number, "n") for number in range(50)]}, indent=1)[:-300]
    (path := tmp_path / "dump.json").write_text(text)
    assert f"line {len(text.splitlines())}: not valid JSON" in read(path, in_bulk=True)[0]


@pytest.mark.parametrize(
    ("kind", "levels", "is_read"), [("Pod", 300, True), ("Pod", 10**5, False), ("Job", 196, True), ("Job", 197, False)]
)
def test_nesting_is_limited_in_what_is_kept_and_in_what_cannot_be_skipped(tmp_path, kind, levels, is_read):
    items = [App(0).pod(number, "n") for number in range(50)]
    items[9] = (items[9] if kind == "Pod" else stored("batch/v1", "Job", "j", spec={})) | {"status": {"x": "DEEP"}}
    (path := tmp_path / "dump.json").write_text(
        json.dumps({"items": items}).replace('"DEEP"', "[" * levels + "]" * levels)
    )
    assert (read(path, in_bulk=True)[0] != f"{path}: nested deeper than the limit of 200 levels") == is_read


def nested_value(chance, levels):
    text = "".join(chance.choices('"\\[]{}ab', k=chance.choice([0, 1, 5, 150])))
    if not levels:
        return text
    parts = [nested_value(chance, chance.randrange(min(levels, 2))), nested_value(chance, levels - 1)]
    chance.shuffle(parts)
    return parts if chance.random() < 0.5 else {text: parts[0], text + "x": parts[1]}


@fuzzed(40)
def test_nesting_is_counted_exactly(monkeypatch, chance):
    monkeypatch.setattr("berth.kube.read.nesting._PIECE_BYTES", chance.choice([61, 64, 1000]))
    data = json.dumps(nested_value(chance, levels := chance.randint(1, 20))).encode()
    assert [is_too_deep(data, limit) for limit in (levels - 1, levels)] == [True, False]
