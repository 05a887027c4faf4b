import json
import os
import subprocess
import sys

from berth.kube.read.yaml_documents import yaml_documents
from tests.builders import EBS, as_list, csi_node, node, node_group, pod, stateful_set, storage_class, workload

TEMPLATE = {"allocatable": {"cpu": 4, "memory": "8Gi", "pods": 110}, "csiDrivers": [{"name": EBS, "attachLimit": 2}]}


def fields(entries, *names):
    return [tuple(entry[name] for name in names) for entry in entries]


def run_process(line, manifests, **environment):
    environment = os.environ | {"KUBECONFIG": os.devnull} | environment
    command = [sys.executable, "-m", "berth", *line.split()]
    return subprocess.run(command, input=as_list(manifests).encode(), capture_output=True, env=environment)


def test_an_empty_plan_has_every_field(berth):
    result = json.loads(berth("plan -f - -o json", node("a")).out)
    assert (result["apiVersion"], result["kind"], result["addedCostPerHour"]) == ("berth.dev/v1alpha1", "Plan", None)
    lists = ("placements", "pending", "preemptions", "scaleUp", "scaleDown", "warnings")
    assert fields([result], *lists) == [([],) * 6]


def test_placements_preemptions_and_pending_pods(berth):
    pods = [pod("low", on="a", cpu=8), pod("high", cpu=8, priority=9), pod("huge", cpu=99), pod("lost", on="gone")]
    result = json.loads(berth("plan -f - -o json", node("a"), pods).out)
    assert fields(result["placements"], "pod", "node") == [("default/high", "a")]
    assert fields(result["preemptions"], "pod", "node", "victims") == [("default/high", "a", ["default/low"])]
    (waiting,) = result["pending"]
    assert waiting["pod"] == "default/huge"
    assert waiting["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert fields(waiting["reasons"], "message")[0] == ("Insufficient cpu",)
    assert fields(result["warnings"], "code") == [("nodes-missing",)]


def test_scale_up_and_its_cost(berth):
    def planned(flags="", **price):
        cluster = [storage_class(), stateful_set("db", 3), node_group("g", TEMPLATE, **price)]
        return json.loads(berth(f"plan -f - -o json {flags}", cluster).out)

    priced = planned(pricePerHour=0.25)
    assert fields(priced["scaleUp"], "group", "count", "nodes") == [("g", 2, ["g-new-1", "g-new-2"])]
    assert priced["addedCostPerHour"] == 0.5
    assert planned()["addedCostPerHour"] is None
    assert planned("--no-scale-up")["scaleUp"] == []


def test_an_explanation(berth):
    result = json.loads(berth("explain p -f - -o json", node("a", cpu=1), node("b"), pod("p", cpu=2)).out)
    assert fields([result], "apiVersion", "kind", "pod", "warnings") == [
        ("berth.dev/v1alpha1", "Explanation", "default/p", [])
    ]
    best, other = result["nodes"]
    assert (best["node"], best["fits"], best["reasons"], type(best["score"])) == ("b", True, [], int)
    assert (other["node"], other["fits"], other["score"]) == ("a", False, None)
    assert fields(other["reasons"], "message") == [("Insufficient cpu",)]


def test_yaml_says_what_json_says_when_kubectl_reads_it(berth):
    cluster = [pod("p"), *map(node, ["y", "1e3", "0o7", "null", "2026-01-01"])]
    (document,) = yaml_documents(berth("explain p -f - -o yaml", cluster).out.encode())
    assert json.loads(document) == json.loads(berth("explain p -f - -o json", cluster).out)


def busy_cluster():
    nodes = [[node(f"n{n}", cpu=2, zone=f"z{n % 3}"), csi_node(f"n{n}", 1)] for n in range(6)]
    running = [pod(f"low-{n}", on=f"n{n}", cpu=1) for n in range(6)]
    workloads = [stateful_set("db", 14), workload("Deployment", "web", replicas=9), workload("DaemonSet", "agent")]
    groups = [node_group(name, TEMPLATE, maxSize=1) for name in "gh"]
    return [storage_class(), *nodes, *running, *workloads, *groups, pod("high", cpu=2, priority=9), pod("huge", cpu=99)]


def test_the_hash_seed_does_not_change_the_output():
    runs = [run_process("plan -f - -o json", busy_cluster(), PYTHONHASHSEED=seed) for seed in "12"]
    assert [run.returncode for run in runs] == [1, 1]
    assert runs[0].stdout == runs[1].stdout


def test_the_order_of_objects_does_not_change_the_output(berth):
    assert berth("plan -f - -o json", busy_cluster()) == berth("plan -f - -o json", busy_cluster()[::-1])


def test_a_console_that_lacks_a_character_gets_an_escape():
    run = run_process("plan -f -", [node("a"), pod("zoë")], PYTHONIOENCODING="ascii")
    assert (run.returncode, run.stderr) == (0, b"")
    assert b"Pod/default/zo\\xeb" in run.stdout
