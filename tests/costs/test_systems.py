"""`berth cost` moves a pod only to an architecture and an operating system that it is known to run on."""

import pytest

from berth.cluster.image_support import ARCH, OS
from berth.nodegroups.shortlist import Shortlist
from berth.report.cost_table import directed_note
from tests import builders as make
from tests.builders import REQUIRED, ZONE
from tests.costs.test_cost import SPREAD, cost, steps, totals, web
from tests.nodegroups.karpenter import ON_DEMAND, TYPE, node_class, node_pool, pool_node, rule
from tests.scheduling.cases import cases

AMD, ARM = {ARCH: "amd64"}, {ARCH: "arm64"}


def group(name, price, labels, nodes=(), zone="a", cpu=8):
    labels = labels | {ZONE: zone}
    template = {"labels": labels, "allocatable": {"cpu": cpu, "memory": "32Gi"}}
    members = [make.node(each, cpu, labels=labels | {"pool": name}) for each in nodes]
    return [make.node_group(name, template, pricePerHour=price), members]


def affinity(operator, *values):
    terms = [{"matchExpressions": [rule(ARCH, operator, *values)]}]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def pool():
    types = rule(TYPE, "In", "m6i.4xlarge", "m6i.xlarge", "m6g.xlarge")
    member = pool_node("a", "m6i.4xlarge", cpu=16, labels={ARCH: "amd64"})
    return [node_pool("main", ON_DEMAND, types), node_class(), member]


@cases(
    "rules, chosen, price",
    {
        "it says nothing": ({}, "m6i.xlarge", 0.192),
        "it only rules out a third": ({"affinity": affinity("NotIn", "s390x")}, "m6i.xlarge", 0.192),
        "it names both": ({"affinity": affinity("In", "amd64", "arm64")}, "m6g.xlarge", 0.154),
    },
)
def test_a_node_pool_gives_a_pod_arm64_only_if_the_pod_names_it(rules, chosen, price):
    report = cost(pool(), web("x", "a", 3, **rules))
    assert ([node.instance_type for node in report.steps[0].add], totals(report)) == ([chosen], (0.768, price, price))


def test_one_pod_that_names_arm64_takes_no_other_along():
    both = make.pod("y", "a", None, make.owner("ReplicaSet", "y"), cpu=3, affinity=affinity("In", "amd64", "arm64"))
    report = cost(pool(), web("x", "a", 3), both)
    types = {node.name: node.instance_type for node in report.steps[0].add}
    moves = {pod: types[node] for pod, node in report.steps[0].moves.items()}
    assert moves == {"default/x": "m6i.xlarge", "default/y": "m6g.xlarge"}


def test_the_bound_over_all_types_keeps_to_known_architectures(monkeypatch):
    monkeypatch.setattr("berth.nodegroups.template.shortlist", lambda *_: Shortlist(set(), is_exact=False))
    assert cost(pool(), web("x", "a", 3)).lower_bound == 0.192


@pytest.mark.parametrize("other", [ARM, {OS: "windows"}])
@pytest.mark.parametrize("nodes", ["", "b"])
def test_a_cheaper_group_of_another_system_takes_no_pod(other, nodes):
    report = cost(group("old", 8, {}, "a"), group("new", 1, other, nodes), web("x", "a"))
    assert (report.cheapest_cost_per_hour, report.lower_bound) == (8, 8)


@cases(
    "there, removed",
    {
        "a ready replica": ({}, ["a"]),
        "a replica that is not ready": ({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, ["b"]),
        "a replica with another image": ({"containers": [make.container() | {"image": "older"}]}, []),
    },
)
def test_a_workload_shows_that_it_runs_on_arm64(there, removed):
    report = cost(group("old", 8, {}, "a"), group("arm", 1, ARM, "b"), web("x", "a"), web("y", "b", **there))
    assert [name for step in report.steps for name in step.remove] == removed


def test_a_spread_still_counts_the_zones_of_other_architectures():
    arm = [group("arm", 1, ARM, "c", "c"), make.pod("fixed", "c")]
    pods = [web(name, name, topologySpreadConstraints=SPREAD) for name in "ab"]
    report = cost(group("a", 8, {}, "a"), group("b", 8, {}, "b", "b"), group("small", 2, {}, cpu=1), arm, pods)
    # With `b` cordoned, its pod may go to zone c only. Zone a would be two ahead.
    assert steps(report) == [(["a"], ["small"], 6)]


def test_a_step_is_directed_if_the_scheduler_would_choose_another_architecture():
    fixed = [make.pod("on-b", "b", cpu=6), make.pod("on-c", "c")]
    report = cost(group("old", 8, {}, "ab"), group("arm", 1, ARM, "c"), fixed, web("x", "a"))
    assert [(step.moves, step.directed) for step in report.steps] == [({"default/x": "b"}, True)]
    assert [each.names for each in report.warnings if each.code == "architecture-unpinned"] == [("default/x",)]
    assert "may not run" in directed_note(report)


@pytest.mark.parametrize(("rules", "named"), [({}, [("default/x", "default/y")]), ({"nodeSelector": AMD}, [])])
def test_the_warning_covers_every_step_and_its_fix_removes_it(rules, named):
    fixed = [make.pod("on-b", "b", cpu=6), make.pod("on-c", "c")]
    pods = [web("x", "a", **rules), web("y", "d", **rules)]
    report = cost(group("old", 8, AMD, "abd"), group("arm", 1, ARM, "c"), fixed, pods)
    assert [step.directed for step in report.steps] == [bool(named)] * 2
    assert [each.names for each in report.warnings if each.code == "architecture-unpinned"] == named


@pytest.mark.parametrize(("taints", "named"), [([], [("default/x",)]), ([{"key": ARCH, "effect": "NoSchedule"}], [])])
def test_the_warning_names_a_pod_that_the_replay_happens_to_keep_on_its_architecture(taints, named):
    arm = make.node("c", 8, labels=ARM) | {"spec": {"taints": taints}}
    report = cost(group("old", 8, AMD, "ab"), arm, make.pod("on-b", "b"), make.pod("on-c", "c", cpu=6), web("x", "a"))
    assert [(step.moves, step.directed) for step in report.steps] == [({"default/x": "b"}, False)]
    assert [each.names for each in report.warnings if each.code == "architecture-unpinned"] == named


def test_spare_nodes_are_of_an_architecture_that_the_pods_run_on():
    groups = [group(zone, 4, {}, zone, zone, 4) for zone in "ab"] + [group("arm", 1, ARM, "c", "c", 4)]
    pods = [web("x", "a", 3), web("y", "b", 3), make.pod("fixed", "c", cpu=4)]
    report = cost(groups, pods, survive_zone=True)
    assert {node.group for step in report.steps for node in step.add} == {"a", "b"}
