"""Each shortcut that large clusters allow agrees with the plain way, on random clusters."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from berth.cluster.load import newest_timestamp
from berth.cluster.scheduler_config import Scoring
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import EvictionPolicy, Fate, pods_to_drain
from berth.disruption.postponed_reservations import PostponedReservations
from berth.disruption.simulate import Removal
from berth.disruption.suitable_nodes import SuitableNodes
from berth.kube.objects.node import CORDON, Node, Taint
from berth.scheduling import rough
from berth.scheduling.choice import best_row
from berth.scheduling.engine import evaluate
from berth.scheduling.replica_series import ByReplicas, ReplicaSeries
from berth.scheduling.rough_series import RoughSeries
from tests import builders as make
from tests.random_cluster import RandomCluster
from tests.scheduling.cases import apart, term
from tests.upgrade.scenes import app


@pytest.fixture
def sampled_from_two_nodes(monkeypatch):
    monkeypatch.setattr(rough, "ALWAYS_SCORED", 1)


def random_cluster(seed):
    return make.cluster_of(RandomCluster(seed, nodes=12, running=8, pending=120).objects)


def churn(cluster, chance):
    node = chance.choice(cluster.in_order(Node))
    taints = chance.choice([(), (CORDON,), (Taint("spot", "true", "PreferNoSchedule"),)])
    cluster.upsert(replace(node, spec=replace(node.spec, taints=taints, unschedulable=CORDON in taints)))


@pytest.mark.usefixtures("sampled_from_two_nodes")
@pytest.mark.parametrize("scoring", [None, Scoring.PACK])
@pytest.mark.parametrize("seed", range(10))
def test_the_rough_choice_is_feasible_and_the_same_by_both_ways(seed, scoring):
    cluster, chance, both = random_cluster(seed), random.Random(seed), 0
    for pod in list(cluster.pending.values()):
        churn(cluster, chance)
        fit = evaluate(cluster, pod)
        row = rough.rough_row(fit, scoring)
        assert fit.feasible[row] if row is not None else not fit.feasible.any()
        if node := rough.node_if_plain(cluster, pod, cluster.nodes.present, scoring):
            assert node == cluster.nodes.at(row).name
            cluster.upsert(replace(pod, node_name=node))
            both += 1
    assert both


@pytest.mark.usefixtures("sampled_from_two_nodes")
@pytest.mark.parametrize("seed", range(12))
def test_a_series_chooses_as_for_each_pod_by_itself(seed):
    chance, names = random.Random(seed), [f"n{number:02}" for number in range(30)]
    nodes = [make.node(name, chance.choice([2, 4, 16])) for name in names]
    sizes = [chance.choice(["100m", "500m", "1", "3"]) for _ in range(8)]
    apps = [app(f"a{number}", *chance.sample(names, 3), *[None] * 25, cpu=cpu) for number, cpu in enumerate(sizes)]
    cluster, chosen = make.cluster_of(nodes, apps) if seed % 3 else random_cluster(seed), 0
    pods = chance.sample(list(cluster.pending.values()), len(cluster.pending))
    for number, pod in enumerate(pods):
        if number % 50 == 0:
            churn(cluster, chance)
            series = RoughSeries(cluster, ~cluster.nodes.named(chance.choice(names)))
        node = series.node_if_plain(pod)
        assert node == rough.node_if_plain(cluster, pod, series.among)
        if node:
            cluster.upsert(
                replace(pod, node_name=node if chance.random() < 0.8 else chance.choice(cluster.nodes.names))
            )
            chosen += 1
    assert chosen


@pytest.mark.parametrize("seed", range(12))
def test_replicas_get_the_verdicts_that_each_gets_by_itself(seed):
    cluster, chance, shared = random_cluster(seed), random.Random(seed), 0
    series, last = ReplicaSeries(cluster), None
    for original in list(cluster.pending.values())[:40]:
        for number in range(5):
            if chance.random() < 0.1:
                churn(cluster, chance)
            pod = replace(original, metadata=replace(original.metadata, name=f"{original.name}-{number}"))
            fit, plain = series.evaluate(pod), evaluate(cluster, pod)
            assert [fit.reasons_on(row) for row in range(12)] == [plain.reasons_on(row) for row in range(12)]
            row = best_row(fit)
            assert row == best_row(plain)
            shared, last = shared + (fit.rejections is last), fit.rejections
            if row is not None and chance.random() < 0.8:
                series.place(fit, row)
    assert shared


def with_mixed_replicas(seed):
    """Each pending pod five times, in a shuffled queue. Some copies have other labels, and so are no replicas."""
    objects = RandomCluster(seed, nodes=5, running=25, pending=30, priorities=(0, 0, 10, 100)).objects
    chance, pods = random.Random(seed), [each for each in objects if each["kind"] == "Pod"]
    for pod in [pod for pod in pods if not pod["spec"].get("nodeName")] * 4:
        meta = pod["metadata"] | {"name": f"new-{chance.randrange(10**9)}"}
        objects.append(pod | {"metadata": meta | ({"labels": {"app": "db"}} if chance.random() < 0.1 else {})})
    return [objects, make.node_group("more", {"allocatable": {"cpu": "4", "memory": "8Gi"}}, maxSize=3)]


def test_a_plan_is_the_same_if_replicas_share_no_verdict(monkeypatch):
    shared, get = Counter(), ByReplicas.get

    def counted(self, pod):
        found = get(self, pod)
        shared[type(found).__name__] += bool(found)
        return found

    scenes = list(map(with_mixed_replicas, range(5)))
    monkeypatch.setattr(ByReplicas, "get", counted)
    plans = [make.plan(each, with_mix=False) for each in scenes]
    monkeypatch.setattr(ByReplicas, "get", lambda *_: None)
    assert plans == [make.plan(each, with_mix=False) for each in scenes]
    assert min(shared[kind] for kind in ("bool", "_Diagnosis", "EquivalenceClass")) > 20, shared
    assert any(plan["preemptions"] for plan in plans)


def test_the_rough_choice_heeds_soft_taints_then_replicas_then_room():
    soft = [{"key": "old", "effect": "PreferNoSchedule"}]
    nodes = [make.node(f"old-{number}", 8, taints=soft) for number in range(120)]
    nodes += [make.node(name, 8) for name in ("new-a", "new-b", "new-c")]
    others = app("big", "new-a", "new-b", "new-b", cpu=2), app("web", "new-c", None, cpu="100m")
    cluster = make.cluster_of(nodes, others)
    (pod,) = cluster.pending.values()
    fit = evaluate(cluster, pod)
    assert cluster.nodes.at(rough.rough_row(fit)).name == cluster.nodes.at(best_row(fit)).name == "new-a"


def roomy_scene(seed):
    """Replicas with every rule that ties them to others, on nodes that often have room for them and often not."""
    chance, names = random.Random(seed), [f"n{number:02}" for number in range(24)]
    zones = {name: chance.choice("xyyzzz") for name in names}
    objects = [make.node(name, chance.choice([2, 4, 8]), zone=zones[name]) for name in names]
    objects += [make.csi_node(name, chance.choice([0, 1, 2, 3])) for name in names]
    for number in range(9):
        name, other = f"app{number}", f"app{chance.randrange(9)}"
        key, selected = chance.choice([make.ZONE, make.HOSTNAME]), chance.choice([name, name, other])
        spread = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
        rules = [
            {"affinity": apart(term(selected) | {"topologyKey": key})},
            {"affinity": {"podAffinity": {make.REQUIRED: [term(selected) | {"topologyKey": key}]}}},
            {"topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": {"app": selected}}}]},
            {"nodeSelector": {make.ZONE: "x"}},
            {},
        ]
        placed = chance.choices(names, k=chance.randint(1, 7))
        owner, pods, _ = app(name, *placed, cpu=chance.choice(["100m", 1, 3]), **chance.choice(rules))
        for ordinal, pod in enumerate(pods if chance.random() < 0.4 else ()):
            claim = f"{name}-{chance.choice([ordinal, ordinal, 0])}"
            pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
            if claim.endswith(f"-{ordinal}") or not ordinal:
                reach = {"required": make.in_values(make.ZONE, zones[placed[ordinal]])}
                objects.append(make.bound(claim, nodeAffinity=reach))
        objects += [owner, pods]
    return make.cluster_of(objects)


@pytest.mark.parametrize("first_seed", range(0, 40, 10))
def test_where_counting_shows_room_the_simulation_moves_every_pod(first_seed):
    sure = 0
    for cluster in map(roomy_scene, range(first_seed, first_seed + 10)):
        names = list(cluster.nodes.names)
        reservations = DrainSimulator(cluster, EvictionPolicy(), newest_timestamp(cluster)).reserve()
        for node, outcome in zip(names, outcomes(cluster, names), strict=True):
            if outcome == Removal() and (pods := pods_to_drain(cluster, node)):
                with reservations.trial(node, Fate.DELETED) as (_, removal):
                    assert sorted(removal.moves) == [pod.key for pod in pods]
                    assert not removal.together
                sure += 1
    assert sure


def outcomes(cluster, names, add_node=None):
    simulator = DrainSimulator(cluster, EvictionPolicy(), newest_timestamp(cluster))
    moving = simulator.on_the_move((), add_node=add_node)
    reservations = PostponedReservations(*moving, simulator.start_first, SuitableNodes(cluster), lambda _: None)
    return [reservations.outcome(name, Fate.DELETED) for name in names]


def test_a_pod_beside_its_replica_is_not_judged_for_one_that_is_alone():
    """Only the lone pod leaves an empty domain behind, which keeps its replacement off all other nodes."""
    names = [f"n{number}" for number in range(8)]
    spread = {"maxSkew": 1, "topologyKey": make.HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "web"}}
    cluster = make.cluster_of(map(make.node, names), app("web", "n0", *names, topologySpreadConstraints=[spread]))
    _, alone = outcomes(cluster, ["n0", "n1"])
    assert [pod.key for pod in alone.pinned] == ["default/web-2"]


def test_room_is_judged_after_a_trial_has_added_nodes():
    cluster = make.cluster_of(
        [make.node(f"n{number}", 2) for number in range(7)],
        make.node("large", 8),
        app("big", "large", cpu=6),
        app("web", "n0"),
    )

    def add_node(_):
        cluster.upsert(*make.typed(make.node("new", 8)))
        return "new"

    size = cluster.nodes.size
    first, second = outcomes(cluster, ["large", "n0"], add_node)
    assert first == Removal({"default/big-0": "new"}, new_nodes=["new"])
    assert not (second.unplaced or second.new_nodes)
    assert cluster.nodes.size > size
