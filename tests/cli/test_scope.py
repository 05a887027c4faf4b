"""-n, --without, and the `input` of each result."""

import json

import pytest
from typer.main import get_command

import berth as api
from berth.cli.main import app
from berth.cli.source import Source
from tests import builders as make
from tests.kube.reading import stored, written

SHOP = {"namespace": "shop"}
WEB = {"app": "web"}


def answer(run):
    return json.loads(run.out)


def placed(run):
    return {each["pod"]: each["node"] for each in answer(run)["placements"]}


def codes(run):
    return [each["code"] for each in answer(run)["warnings"]]


def owned_by(kind, name, **more):
    return make.owner(kind, name, **more) | stored()


def test_n_is_the_namespace_of_manifests_that_name_none(berth):
    manifests = make.node("a"), make.pod("p"), make.pod("q", meta={"namespace": "other"}), make.workload("Job", "j")
    assert set(placed(berth("plan -f - -n shop -o json", *manifests))) == {"shop/p", "other/q", "shop/j-new-1"}
    assert answer(berth("explain p -f - -n shop -o json", *manifests))["pod"] == "shop/p"


def test_n_moves_neither_stored_nor_cluster_scoped_objects(berth):
    role = make.manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "r")
    run = berth(
        "limits --render -f - -n shop -o json", make.node("a"), role, make.pod("p", meta=stored()), make.pod("q")
    )
    assert [each["metadata"].get("namespace") for each in answer(run)["items"]] == [None, None, None, "shop"]


def test_doctor_keeps_to_the_namespace_and_says_what_it_hides(berth):
    manifests = (
        make.node("a"),
        make.pod("big", meta=SHOP, cpu=99),
        make.pod("b", meta={"namespace": "workshop"}, cpu=98),
    )
    run = berth("doctor -f - -n shop -o json", *manifests)
    assert [each["object"] for each in answer(run)["findings"]] == ["Pod/shop/big"]
    assert (answer(run)["pods"], codes(run)) == (1, ["findings-hidden"])


def test_limits_keeps_to_the_namespace(berth):
    run = berth("limits -f - -n shop -o json", make.pod("p"), make.pod("q", meta={"namespace": "other"}))
    assert [each["pod"] for each in answer(run)["pods"]] == ["shop/p"]


@pytest.mark.parametrize("command", ["doctor", "limits"])
def test_a_misspelt_namespace_is_no_all_clear(berth, command):
    assert "namespace-empty" in codes(
        berth(f"{command} -f - -n shpo -o json", make.node("a"), make.pod("p", meta=SHOP))
    )


@pytest.mark.parametrize(
    "name", ["PodDisruptionBudget/shop/web", "pdb/shop/web", "poddisruptionbudgets.policy/shop/web", "pdb/web -n shop"]
)
def test_without_a_budget_its_node_can_drain(berth, name):
    budget = make.budget("web", WEB, maxUnavailable=0)
    budget["metadata"] |= SHOP
    pod = make.pod("p", on="a", labels=WEB, meta=SHOP | owned_by("ReplicaSet", "web-1"))
    manifests = make.node("a"), make.node("b"), pod, budget
    assert berth("upgrade plan -f -", *manifests).status == 1
    run = berth(f"upgrade plan -f - -o json --without {name}", *manifests)
    assert (run.status, codes(run).count("budgets-absent")) == (0, 0)


def test_without_a_node_its_pods_are_placed_again_if_a_controller_would_create_them(berth):
    pods = [
        make.pod("operators", on="a", meta=owned_by("Cluster", "db", api_version="example.com/v1")),
        make.pod("daemon", on="a", meta=owned_by("DaemonSet", "agent")),
        make.pod("done", on="a", meta=owned_by("Job", "j"), status={"phase": "Succeeded"}),
        make.pod("bare", on="a"),
    ]
    run = berth("plan -f - -o json --without node/a", make.node("a"), make.node("b"), pods)
    assert (placed(run), answer(run)["pending"]) == ({"default/operators": "b"}, [])
    (warning,) = [each for each in answer(run)["warnings"] if each["code"] in ("pods-not-replaced", "nodes-missing")]
    assert warning["message"].endswith(": default/bare.")


def test_without_a_node_its_disks_can_attach_elsewhere(berth):
    pod = make.pod("db-0", on="a", claims=["d"], meta=owned_by("StatefulSet", "db"))
    claim, volume = make.bound("d")
    storage = claim, volume, make.attachment(volume["metadata"]["name"], "a"), make.csi_node("a"), make.csi_node("b")
    run = berth("plan -f - -o json --without node/a", make.node("a"), make.node("b"), pod, storage)
    assert placed(run) == {"default/db-0": "b"}


@pytest.mark.parametrize("name", ["deploy/web", "namespace/default"])
@pytest.mark.parametrize("has_replica_set", [True, False])
def test_without_a_workload_or_its_namespace_its_pods_go_too(berth, name, has_replica_set):
    manifests = [
        make.node("a", cpu=1),
        make.manifest("v1", "Namespace", "default"),
        make.workload("Deployment", "web"),
        [make.workload("ReplicaSet", "web-1", meta=owned_by("Deployment", "web"))] * has_replica_set,
        make.pod("web-1-x", on="a", cpu=1, meta=owned_by("ReplicaSet", "web-1")),
        make.pod("new", cpu=1, meta=SHOP),
    ]
    run = berth(f"plan -f - -o json --without {name}", manifests)
    assert (placed(run), run.status) == ({"shop/new": "a"}, 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--without pod/p", "no such object. Did you mean Pod/shop/p?"),
        ("--without node/worker-2", "Did you mean Node/worker-1?"),
        ("--without pdb/shop/p", "no object of the kind pdb"),
        ("--without worker-1", "write it as KIND/NAME"),
        ("--without pod//p", "write it as KIND/NAME"),
        ("--without cluster/db", "Cluster.a.example or Cluster.b.example"),
        ("-n Shop/x", "not the name of a namespace"),
    ],
)
def test_a_name_that_is_not_of_one_object_is_an_error(berth, flags, message):
    clusters = [make.manifest(f"{group}.example/v1", "Cluster", "db") for group in "ab"]
    run = berth(f"plan -f - {flags}", make.node("worker-1"), make.pod("p", meta=SHOP), clusters)
    assert (run.status, message in run.err) == (2, True)


@pytest.mark.parametrize("command", ["plan", "doctor", "snapshot", "check"])
@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([], "the input is empty."),
        ([make.node("a")], "the input has no object of the kind pod."),
        ([make.pod("other")], "there is no such object."),
    ],
)
def test_a_name_that_is_not_found_is_blamed_on_an_empty_file(berth, tmp_path, command, others, cause):
    (empty := tmp_path / "empty.yaml").touch()
    run = berth(f"{command} -f {empty} {'-f -' if others else ''} --without pod/web", *others)
    assert (run.status, run.err) == (2, f"Error: --without pod/web: {cause} {empty} holds no objects.\n")


@pytest.mark.parametrize(("name", "is_blamed"), [("pdb/web", True), ("pod/web", False)])
def test_a_name_that_is_not_found_is_blamed_on_its_kind_being_forbidden(berth, tmp_path, name, is_blamed):
    warning = {"code": "kind-forbidden", "message": "Budgets were forbidden.", "object": "PodDisruptionBudget"}
    snapshot = {"apiVersion": "v1", "kind": "List", "items": [make.node("a")], "warnings": [warning]}
    (path := tmp_path / "snapshot.json").write_text(json.dumps(snapshot))
    run = berth(f"plan -f {path} --without {name}")
    assert (run.status, "Budgets were forbidden." in run.err) == (2, is_blamed)


@pytest.mark.parametrize("command", ["plan", "doctor", "explain p", "limits", "place", "upgrade plan", "snapshot"])
def test_every_result_says_what_it_was_worked_out_from(berth, command):
    flags = "-f - -o json -n shop --without node/b --kubeconfig private"
    run = berth(f"{command} {flags}", make.node("a"), make.node("b"), make.pod("p"))
    read = answer(run)["input"]
    assert (read["sources"], read["context"]) == (["-"], None)
    assert (read["settings"]["namespace"], read["settings"]["without"]) == ("shop", ["node/b"])
    assert "private" not in run.out


def test_settings_have_the_flags_names_and_parsed_values(berth):
    run = berth("upgrade plan -f - -o json --node-time 2m --profile fastest --now 2026-01-31T09:00:00Z", make.node("a"))
    expected = {"nodeTime": 120, "readyTime": 30, "profile": ["fastest"], "now": "2026-01-31T09:00:00+00:00"}
    assert answer(run)["input"]["settings"].items() >= expected.items()


def test_settings_never_hold_an_upgrades_shell_command():
    command = get_command(app).commands["upgrade"].commands["run"]
    call = command.make_context("run", ["--name", "june", "--updater", "exec", "--exec", "patch --token hunter2"])
    settings = Source(["-"]).describe(call).settings
    assert (settings["name"], "hunter2" in json.dumps(settings)) == ("june", False)


def test_the_python_api_takes_both(tmp_path):
    file = written(tmp_path, make.as_list(make.node("a"), make.node("b"), make.pod("p")))
    snapshot = api.load(file, namespace="shop", without=["node/a"])
    plan = api.plan(snapshot, scoring="pack")
    assert [(each.pod, each.node) for each in plan.placements] == [("shop/p", "b")]
    assert (plan.input.sources, plan.input.settings["scoring"]) == ([file], "pack")
    assert api.explain(snapshot, "p").pod == "shop/p"


def test_doctor_keeps_a_nodes_finding_that_a_pod_of_the_namespace_causes(berth):
    run = berth("doctor -f - -n shop -o json", make.node("a"), make.node("b"), make.pod("bare", on="a", meta=SHOP))
    assert [each["check"] for each in answer(run)["findings"]] == ["node-cannot-drain"]
