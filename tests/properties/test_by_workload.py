"""Judging a workload once gives what judging each of its pods gives, in the doctor and in scale-down."""

import random
from collections import Counter
from operator import eq

import pytest

from berth.autoscaler.plan import make_plan
from berth.autoscaler.scale_down import plan
from berth.autoscaler.scale_down.blockers import ScaleDownBlockers, scale_down_policy
from berth.autoscaler.scale_down.quick_moves import QuickMoves
from berth.cluster.admission.workloads.replacement import is_replaced, replacement_for
from berth.cluster.load import newest_timestamp
from berth.cluster.scheduler_config import Scoring
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.eviction_runs import eviction_runs, replaced_runs
from berth.disruption.policy import EvictionPolicy, pods_to_drain
from berth.disruption.start_first_rules import START_FIRST
from berth.doctor import drains
from berth.doctor.context import CheckContext
from berth.kube.objects.node import Node
from berth.kube.objects.pod import DAEMONSET_POD, MIRROR, Pod
from berth.kube.well_known import DO_NOT_DISRUPT, SAFE_TO_EVICT
from berth.scheduling import rough
from berth.scheduling.engine import evaluate
from berth.upgrade import verdicts
from berth.upgrade.context import RolloutContext
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.fastest import FASTEST
from tests import builders as make
from tests.properties.test_postponed_reservations import scene
from tests.random_cluster import RandomCluster
from tests.scheduling.cases import apart, term
from tests.upgrade.scenes import app, deployment, pinned_app

SSD = {"disk": "ssd"}
ANNOTATIONS = [
    *({key: "true"} for key in (DO_NOT_DISRUPT, SAFE_TO_EVICT, MIRROR, DAEMONSET_POD, "cni.example.com/address")),
    {DO_NOT_DISRUPT: "1h"},
    {SAFE_TO_EVICT: "false"},
    {f"{SAFE_TO_EVICT}-local-volumes": "scratch"},
]


def of_kind(kind, objects):
    return [each for each in objects if each["kind"] == kind]


def crowded_app(chance, name, nodes):
    """Replicas that may share nodes, with rules that may select another app."""
    selected, key = chance.choice([name, name, "app0", "crowd0"]), chance.choice([make.ZONE, make.ZONE, make.HOSTNAME])
    spread = {"maxSkew": chance.randint(1, 2), "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    spread |= {"labelSelector": {"matchLabels": {"app": selected}}}
    spread |= chance.choice([{}, {}, {"minDomains": 3}, {"nodeTaintsPolicy": "Honor"}])
    rules = [
        {"topologySpreadConstraints": [spread]},
        {"topologySpreadConstraints": [spread], "nodeSelector": {"disk": "ssd"}},
        {"affinity": apart(term(selected))},
        {"tolerations": [{"key": "dedicated", "operator": "Exists"}]},
        {"kind": "StatefulSet"},
        {"priority": -100},
    ]
    return app(name, *chance.choices(nodes, k=chance.randint(2, 6)), cpu="200m", **chance.choice(rules))


def varied_scene(seed):
    """Here and there one replica differs from the others, and a node is tainted or on its way out."""
    chance, objects = random.Random(seed), make.flatten(scene(seed))
    names = [each["metadata"]["name"] for each in of_kind("Node", objects)]
    objects += make.flatten([crowded_app(chance, f"crowd{number}", names) for number in range(3)])
    opt_in = {"annotations": {START_FIRST: "true"}} if seed % 5 == 0 else None
    objects += make.flatten(deployment("lone", chance.choice(names), meta=opt_in, budget={"minAvailable": 1}))
    objects += make.flatten(pinned_app("local", chance.choice(names)))
    owner, pods, _ = app("disks", *chance.choices(names, k=8), kind="StatefulSet", cpu="100m")
    for pod in pods:
        pod["spec"]["volumes"] = make.pod_spec(claims=[claim := pod["metadata"]["name"]])["volumes"]
        reach = {"required": make.in_values(make.ZONE, chance.choice("yz"))}
        objects += [pod, *make.bound(claim, nodeAffinity=reach)]
    objects.append(owner)
    for node in of_kind("Node", objects):
        node["metadata"]["labels"]["pool"] = "g"
        if chance.random() < 0.12:
            taint = chance.choice(["dedicated", "dedicated", "ToBeDeletedByClusterAutoscaler"])
            node["spec"] = {"taints": [{"key": taint, "effect": chance.choice(["NoSchedule", "PreferNoSchedule"])}]}
        elif chance.random() < 0.03:
            node["metadata"]["annotations"] = {DO_NOT_DISRUPT: "true"}
    for pod in of_kind("Pod", objects):
        meta = pod["metadata"] = dict(pod["metadata"])
        match chance.randrange(30):
            case 0 | 1:
                meta["annotations"] = chance.choice(ANNOTATIONS)
            case 2 if seed % 2:
                meta["deletionTimestamp"] = "2026-01-01T00:00:00Z"
            case 3:
                pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
            case 4 if not pod["spec"].get("volumes"):
                pod["spec"]["volumes"] = [
                    {"name": "scratch"} | chance.choice([{"emptyDir": {}}, {"hostPath": {"path": "/a"}}])
                ]
            case 5 if seed % 3 == 0:
                meta.pop("ownerReferences", None)
    return [objects, make.node_group("g")]


def scene_of_every_rule(seed):
    objects = make.flatten(RandomCluster(seed, nodes=16, running=24, pending=0).objects)
    for node in of_kind("Node", objects):
        node["metadata"]["labels"]["pool"] = "g"
    for pod in of_kind("Pod", objects):
        pod["metadata"] |= make.owner("ReplicaSet", pod["metadata"]["labels"]["app"])
    return [objects, make.node_group("g")]


@pytest.mark.parametrize("seed", range(10))
def test_the_policy_says_the_same_of_all_pods_of_a_run(seed):
    cluster = make.cluster_of(varied_scene(seed))
    runs, now = eviction_runs(cluster), newest_timestamp(cluster)
    to_drain = [pod for name in cluster.nodes.names for pod in pods_to_drain(cluster, name)]
    assert sorted(pod.key for run in runs for pod in run) == sorted(pod.key for pod in to_drain)
    assert len(runs) < len(to_drain)
    replaced = {pod.key for run in replaced_runs(cluster, runs) for pod in run}
    assert replaced == {pod.key for pod in to_drain if is_replaced(cluster, pod)}

    def codes(policy, pod):
        return tuple(
            each.code for each in (*policy.pod_blockers(cluster, pod, now), *policy.deletion_blockers(cluster, pod))
        )

    for policy in (EvictionPolicy(keep_empty_dir=True), scale_down_policy()):
        assert all(len({codes(policy, pod) for pod in run}) == 1 for run in runs)


def test_the_doctor_passes_over_no_blocked_node(monkeypatch):
    nodes, may_be_blocked = Counter(), drains._may_be_blocked

    def counting(upgrade, names):
        doubted = may_be_blocked(upgrade, names)
        nodes.update(doubted=len(doubted), clear=len(names) - len(doubted))
        return doubted

    monkeypatch.setattr(drains, "_may_be_blocked", counting)
    for seed in range(30):
        cluster = make.cluster_of(varied_scene(seed) if seed < 25 else scene_of_every_rule(seed))
        now, every_node = newest_timestamp(cluster), frozenset(cluster.nodes.names)
        found = list(drains.check(CheckContext(cluster, now)))
        assert found == list(drains.check(CheckContext(cluster, now, nodes=every_node))), seed
    assert min(nodes.values()) > 40, "the scenes must have both clear nodes and doubtful ones"


@pytest.mark.parametrize("seed", range(12))
def test_an_upgrade_judges_each_node_the_same_if_it_counts_by_workload_first(seed, monkeypatch):
    cluster = make.cluster_of(varied_scene(seed))
    upgrade = RolloutContext(cluster, Settings(start=newest_timestamp(cluster)), FASTEST)
    one_by_one = verdicts.blockers_of(upgrade, list(upgrade.left))
    monkeypatch.setattr(verdicts, "_MANY_NODES", 0)
    assert verdicts.blockers_of(upgrade, list(upgrade.left)) == one_by_one


def blocked_beside_roomy_nodes(*objects):
    cluster = make.cluster_of([make.node(f"roomy-{number}") for number in range(30)], *objects)
    return [each.object for each in drains.check(CheckContext(cluster, newest_timestamp(cluster)))]


def ssd_node(name, cpu=8):
    return make.node(name, cpu, labels=SSD)


def test_the_doctor_finds_pods_that_each_have_room_but_not_together():
    nodes = ssd_node("a", 15), ssd_node("b"), ssd_node("c")
    assert blocked_beside_roomy_nodes(nodes, app("web", "a", "a", "a", cpu=5, nodeSelector=SSD)) == ["Node/a"]


def test_the_doctor_finds_an_empty_node_that_is_to_take_the_pod_of_a_leaving_one():
    leaving = make.node("old", taints=[{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}])
    nodes = leaving, ssd_node("empty"), ssd_node("small", 1)
    assert "Node/empty" in blocked_beside_roomy_nodes(nodes, app("web", "old", cpu=3, nodeSelector=SSD))


def test_the_doctor_finds_a_pod_that_its_statefulset_would_not_create_again():
    owner, pods, _ = app("db", "roomy-0", "roomy-1", kind="StatefulSet")
    pods[0]["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
    assert blocked_beside_roomy_nodes(owner, pods) == ["Node/roomy-1"]


def protected_app_with_a_pod_on_the_move(*objects):
    """It has opted in to start-first, and does not need that: its budget allows an eviction."""
    leaving = make.node("old", taints=[{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}])
    opt_in = {"annotations": {START_FIRST: "true"}}
    owners, pods, budget = deployment("web", "old", "a", "b", meta=opt_in, budget={"minAvailable": 2})
    for pod in pods:
        pod["metadata"]["annotations"] = {DO_NOT_DISRUPT: "true"}
    return make.cluster_of(leaving, make.node("a"), make.node("b"), owners, pods, budget, *objects)


def test_the_doctor_does_not_count_a_simulated_move_against_a_budget():
    cluster = protected_app_with_a_pod_on_the_move(make.quota("no-fourth-pod", {"pods": 3}))
    findings = drains.check(CheckContext(cluster, newest_timestamp(cluster)))
    assert [DO_NOT_DISRUPT in each.message for each in findings] == [True] * 3


def test_judging_some_nodes_does_not_count_a_simulated_move_against_a_budget_on_others(monkeypatch):
    monkeypatch.setattr(verdicts, "_MANY_NODES", 0)
    judged = [f"empty-{number}" for number in range(4)]
    cluster = protected_app_with_a_pod_on_the_move(*map(make.node, judged))
    upgrade = RolloutContext(cluster, Settings(start=newest_timestamp(cluster)), FASTEST)
    verdicts.blockers_of(upgrade, judged)
    assert upgrade.simulator.pdbs.allowed("default/web") == 1


def test_scale_down_passes_over_no_blocked_node():
    kept = Counter()
    for seed in range(30):
        cluster = make.cluster_of(varied_scene(seed) if seed < 24 else scene_of_every_rule(seed))
        simulator = DrainSimulator(cluster, scale_down_policy(), newest_timestamp(cluster))
        by_workload, by_pod = (ScaleDownBlockers(simulator, eviction_runs(cluster)) for _ in range(2))
        by_pod._doubted = set(cluster.nodes.names)
        for node in cluster.in_order(Node):
            reasons = [*by_pod.of_node(node), *by_pod.budgets_on(node)]
            assert [*by_workload.of_node(node), *by_workload.budgets_on(node)] == reasons, (seed, node.name)
            kept.update(each.code for each in reasons)
    assert kept.keys() >= {"bare-pod", "budget-allows-nothing", "do-not-disrupt", "local-storage", "local-volume"}


@pytest.mark.parametrize("seed", range(2))
def test_the_plan_is_the_same_if_the_moves_are_not_undone(seed):
    cluster = make.cluster_of(varied_scene(seed))
    now, pods = newest_timestamp(cluster), {key: pod for key, pod in cluster.all(Pod).items() if pod.node_name}
    with cluster.what_if():
        undone = make_plan(cluster, now, shrink_below=1)
        assert all(cluster.get(Pod, key) is pod for key, pod in pods.items())
    assert make_plan(cluster, now, shrink_below=1, is_last_use=True) == undone
    assert any(entry.moves for entry in undone.scale_down)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(rough, "ALWAYS_SCORED", 0)
    monkeypatch.setattr(plan, "ALWAYS_SCORED", 0)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("scoring", [Scoring.SPREAD, Scoring.PACK])
def test_the_engine_accepts_every_quick_move_and_removes_no_more_nodes(scoring, monkeypatch):
    moved, move = Counter(), QuickMoves._move

    def checked(self, key, pod, replicas, open_nodes):
        cluster = self._cluster
        with cluster.what_if():
            cluster.delete(Pod, pod.key)
            replacement = replacement_for(cluster, pod)
            feasible = replacement and evaluate(cluster, replacement.pod).feasible & open_nodes
        if node := move(self, key, pod, replicas, open_nodes):
            assert feasible[cluster.nodes.infos[node].row], (pod.key, node)
            spec = pod.shape.spec
            moved.update(
                volumes=bool(pod.volumes), apart=bool(spec.affinity), spread=bool(spec.topology_spread_constraints)
            )
        return node

    def plans():
        scenes = [*map(varied_scene, range(16)), *map(scene_of_every_rule, range(6))]
        return [make.plan(each, scoring=scoring, shrink_below=1)["scaleDown"] for each in scenes]

    monkeypatch.setattr(QuickMoves, "_move", checked)
    quickly = plans()
    assert min(moved.values()) > 10, moved
    monkeypatch.setattr(QuickMoves, "_move", lambda *_: None)
    monkeypatch.setattr(QuickMoves, "move_all", lambda *_: None)
    by_engine = plans()
    assert sum(map(len, quickly)) >= 0.99 * sum(map(len, by_engine)) > 60
    assert sum(map(eq, quickly, by_engine)) > 0.8 * len(quickly), "both make the rough choice"
