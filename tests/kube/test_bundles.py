"""What diagnostic tools write, as a folder or a tar file."""

import gzip
import io
import json
import tarfile

import pytest
import yaml

from berth.errors import InputError
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from berth.kube.objects.workloads import Deployment
from tests import builders as make
from tests.inventories import read_inventory
from tests.kube.reading import node_names, read, refusal, stored, table, written

NODE = make.node("a", meta=stored())
POD = make.pod("p", on="a", meta=stored(), status={"phase": "Running"})


def kindless(manifest):
    return {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind")}


def typed_list(kind, *items, api_version="v1"):
    return {"kind": f"{kind}List", "apiVersion": api_version, "items": list(map(kindless, items))}


def encoded(name, content):
    if isinstance(content, str):
        return content.encode()
    return (yaml.safe_dump(content) if name.endswith(".yaml") else json.dumps(content, indent=4)).encode()


def as_folder(tmp_path, files):
    for name, content in files.items():
        written(tmp_path / "in", encoded(name, content), name)
    return str(tmp_path / "in")


def tar_bytes(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data := encoded(name, content))
            tar.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def as_tar(tmp_path, files):
    return written(tmp_path, tar_bytes(files), "in.tar")


def as_tgz(tmp_path, files):
    return written(
        tmp_path, gzip.compress(tar_bytes({f"./top/{name}": each for name, each in files.items()})), "in.tgz"
    )


def codes(inventory):
    return [each.code for each in inventory.warnings]


SUPPORT_BUNDLE = {
    "version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n",
    "cluster-info/cluster_version.json": {"string": "v1.33.1"},
    "cluster-resources/groups.json": [{"name": "apps"}],
    "cluster-resources/pod-disruption-budgets-info.json": {"count": 0},
    "cluster-resources/nodes.json": typed_list("Node", NODE),
    "cluster-resources/pods/default.json": [kindless(POD)],
    "cluster-resources/custom-resources/x.yaml": "- {apiVersion: a.b/v1, kind: T, metadata: {name: ***HIDDEN***}}",
}
MUST_GATHER = {
    "image/cluster-scoped-resources/core/nodes/a.yaml": NODE,
    "image/namespaces/default/core/pods.yaml": typed_list("Pod", POD),
    "image/namespaces/default/pods/p/p.yaml": POD,
    "image/namespaces/default/pods/p/main/main/logs/current.log": "started",
    "image/static-pods/etcd.yaml": make.pod("etcd"),
    "image/etcd_info/member_list.json": {"members": []},
}
INSIGHTS = {
    "insights-operator/gathers.json": {"status_reports": []},
    "config/node/a.json": kindless(NODE),
    "config/pod/default/p.json": kindless(POD),
    "config/version.json": {"metadata": {"name": "version"}},
}
CLUSTER_INFO = {
    "nodes.json": typed_list("Node", NODE),
    "default/replication-controllers.json": typed_list("ReplicationController"),
    "default/pods.json": typed_list("Pod", POD),
    "default/p/logs.txt": "started",
}


@pytest.mark.parametrize("form", [as_folder, as_tar, as_tgz])
@table(
    ("files", "summary", "is_partial"),
    {
        "support bundle": (SUPPORT_BUNDLE, "is a support bundle. Berth read 3 objects. It passed over 4 ", False),
        "must-gather": (MUST_GATHER, "is a must-gather. Berth read 2 objects. It passed over 3 ", True),
        "Insights": (INSIGHTS, "is an Insights archive. Berth read 2 objects. It passed over 2 ", True),
        "cluster-info": (CLUSTER_INFO, "cluster-info`. Berth read 2 objects. It passed over 1 ", True),
    },
)
def test_a_bundle_gives_its_objects_and_one_summary(tmp_path, form, files, summary, is_partial):
    inventory = read_inventory([form(tmp_path, files)])
    assert (node_names(inventory), [pod.key for pod in inventory.of(Pod)]) == (["a"], ["default/p"])
    assert codes(inventory) == ["files-passed-over"] + ["dump-partial"] * is_partial
    assert summary in inventory.warnings[0].message
    assert "could not read" not in inventory.warnings[0].message


@table(
    ("name", "content"),
    {
        "cut short": ("cluster-resources/pvcs/shop.json", '{"items": [{"'),
        "refused": ("cluster-resources/pod-disruption-budgets-errors.json", ["forbidden"]),
        "of a removed version": (
            "cluster-resources/x.json",
            make.workload("Deployment", "d") | {"apiVersion": "apps/v0"},
        ),
    },
)
def test_the_summary_names_a_file_whose_objects_are_lost(tmp_path, name, content):
    (summary,) = read_inventory([as_folder(tmp_path, SUPPORT_BUNDLE | {name: content})]).warnings
    assert f"could not read {name} (" in summary.message


def test_an_older_bundles_budgets_count(tmp_path):
    budget = make.budget("b", {"app": "x"}, minAvailable=1) | {"apiVersion": "policy/v1beta1"}
    inventory = read_inventory([as_folder(tmp_path, INSIGHTS | {"config/pdbs/default/b.json": budget})])
    assert [each.name for each in inventory.of(PodDisruptionBudget)] == ["b"]


def test_of_a_bundles_copies_the_newest_stored_one_counts_and_none_is_a_manifest(tmp_path):
    def copy(cpu, meta=None):
        return make.workload("Deployment", "web", template=make.pod_spec(cpu=cpu), meta=meta, replicas=cpu)

    copies = copy(1, stored() | {"resourceVersion": "10"}), copy(2, stored() | {"resourceVersion": "9"}), copy(3)
    files = {f"image/namespaces/default/apps/{number}.yaml": each for number, each in enumerate(copies)}
    inventory = read_inventory([as_folder(tmp_path, MUST_GATHER | files)])
    assert [each.spec.replicas for each in inventory.of(Deployment)] == [1]
    assert "rollout-not-planned" not in codes(inventory)


@pytest.mark.parametrize("form", [as_folder, as_tar])
def test_a_manifest_beside_a_bundle_is_laid_over_it_and_a_broken_one_is_an_error(tmp_path, form):
    inventory = read_inventory([form(tmp_path, MUST_GATHER | {"a.yaml": make.pod("p")})])
    assert [pod.node_name for pod in inventory.of(Pod)] == [""]
    with pytest.raises(InputError, match=r"a\.yaml: an object has no kind"):
        read_inventory([form(tmp_path, MUST_GATHER | {"a.yaml": {"spec": 1}})])


@pytest.mark.parametrize(
    "name", ["cluster-resources/in-cluster.json", "config/node/a.json", "namespaces/a/core/x.yaml"]
)
def test_a_repositorys_folder_of_the_same_name_is_no_bundle(tmp_path, name):
    with pytest.raises(InputError, match="has no kind"):
        read_inventory([as_folder(tmp_path, {name: {"spec": 1}})])


def test_a_bundles_file_that_is_named_directly_is_an_error(tmp_path):
    with pytest.raises(InputError, match="has no kind"):
        read_inventory([as_folder(tmp_path, SUPPORT_BUNDLE) + "/cluster-info/cluster_version.json"])


def test_a_tar_file_is_not_extracted(tmp_path):
    file = as_tar(tmp_path / "deep", {"../a.json": NODE, "._a.json": "\0", "/b.json": make.node("b")})
    assert node_names(read_inventory([file])) == ["a", "b"]
    assert [each.name for each in tmp_path.rglob("*")] == ["deep", "in.tar"]


TWO = tar_bytes({"a.json": json.dumps(NODE), "b.json": json.dumps(make.node("b"))})


@table(
    ("name", "data"),
    {
        "cut between members": ("x.tar", TWO[:1024]),
        "cut in a member": ("x.tar", TWO[:600]),
        "a damaged header": ("x.tar", TWO[:1024] + b"x" * 512 + TWO[1536:]),
        "cut gzip": ("x.tgz", gzip.compress(TWO)[:-4]),
        "not gzip": ("x.tar.gz", TWO),
        "empty": ("x.tar", b""),
    },
)
def test_a_damaged_tar_file_is_an_error(tmp_path, name, data):
    with pytest.raises(InputError, match=f"{name}: damaged"):
        read_inventory([written(tmp_path, data, name)])


@table(
    ("limit", "value", "message"),
    {
        "bytes": ("sources.MAX_FILE_BYTES", 50_000, "larger than the limit"),
        "members": ("sources.MAX_TAR_MEMBERS", 3, "limit of 3 members"),
        "objects": ("documents.MAX_OBJECTS", 2, "limit of 2 objects"),
    },
)
def test_the_limits_apply_to_what_a_tar_file_expands_to(tmp_path, monkeypatch, limit, value, message):
    monkeypatch.setattr(f"berth.kube.read.{limit}", value)
    with pytest.raises(InputError, match=message):
        read_inventory([as_tgz(tmp_path, MUST_GATHER | {"big.log": " " * 60_000})])


def log(text):
    name = "logs for container main of pod default/p ====\n"
    return f"==== START {name}{text}==== END {name}"


@pytest.mark.parametrize(
    "dump", [lambda each: json.dumps(each, indent=4) + "\n", lambda each: "---\n" + yaml.dump(each)]
)
@pytest.mark.parametrize("namespaces", [2, 4])
def test_the_output_of_cluster_info_dump_is_read_without_its_logs(tmp_path, dump, namespaces):
    logs = log(json.dumps(make.node("logged"))).encode() + log("\xff\n").encode("latin-1")
    data = dump(typed_list("Node", NODE)).encode() + (dump(typed_list("Pod", POD)).encode() + logs) * namespaces
    inventory = read(tmp_path, data)
    assert (node_names(inventory), len(inventory.of(Pod))) == (["a"], 1)
    assert codes(inventory) == (["dump-partial"] if namespaces == 2 else [])


def test_a_dump_that_ends_in_a_log_is_an_error(tmp_path):
    assert refusal(tmp_path, json.dumps(NODE) + "\n" + log("a\n")[:70]).startswith("line 2: the dump was cut short")


def test_a_stored_objects_fields_show_its_kind(tmp_path):
    claim, volume = make.bound("d")
    budget = make.budget("b", {"app": "x"}, status={"disruptionsAllowed": 0})
    dumped = [
        each | {"metadata": each["metadata"] | stored()} for each in (claim, volume, make.storage_class(), budget)
    ]
    inventory = read(tmp_path, yaml.safe_dump_all(map(kindless, [NODE, POD, *dumped])))
    kinds = Pod, PersistentVolume, PersistentVolumeClaim, StorageClass, PodDisruptionBudget
    assert (node_names(inventory), [len(inventory.of(kind)) for kind in kinds]) == (["a"], [1] * 5)


def test_the_simulators_export_is_read_by_its_keys(tmp_path):
    export = {
        "pods": [kindless(make.pod("p"))],
        "nodes": [kindless(make.node("a"))],
        "pvs": None,
        "schedulerConfig": {},
    }
    inventory = read(tmp_path, json.dumps(export))
    assert (node_names(inventory), len(inventory.of(Pod)), codes(inventory)) == (["a"], 1, ["scheduler-config-ignored"])
