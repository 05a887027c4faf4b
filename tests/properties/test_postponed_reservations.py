"""Counting the room that moving pods need gives the verdicts that placing them gives."""

import random
from collections import Counter
from functools import partial

import pytest
from msgspec.structs import replace

from berth.cluster.load import newest_timestamp
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import EvictionPolicy, Fate
from berth.disruption.postponed_reservations import PostponedReservations
from berth.disruption.spare_room import SpareRoom
from berth.disruption.suitable_nodes import SuitableNodes
from berth.kube.objects.node import Node, Taint
from berth.scheduling.registry import REGISTRY
from tests import builders as make
from tests.scheduling.cases import apart, term
from tests.upgrade.scenes import app, upgrade


def random_app(chance, name, zones):
    placed, extra = chance.sample(sorted(zones), chance.randint(1, 5)), []
    own = {"labelSelector": {"matchLabels": {"app": name}}, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rare = [
        {"affinity": apart(term(name) | {"topologyKey": make.ZONE})},
        {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("app0")]}}},
        {"topologySpreadConstraints": [own | {"topologyKey": make.HOSTNAME}]},
        {"nodeSelector": {make.HOSTNAME: placed[0]}},
    ]
    common = [
        {"affinity": apart(term(name))},
        {"affinity": apart(term("app0"))},
        {"topologySpreadConstraints": [own | {"topologyKey": make.ZONE}]},
        {"nodeSelector": {make.ZONE: zones[placed[0]]}},
        {"nodeSelector": {"disk": "ssd"}},
        {"claims": [name]},
        {"claims": [name]},
        {},
        {},
    ]
    fields = chance.choice(rare if chance.random() < 0.1 else common)
    if "claims" in fields:
        placed = placed[:1] * chance.choice([1, 1, 1, 1, 2])
        extra = make.bound(name, nodeAffinity={"required": make.in_values(make.ZONE, zones[placed[0]])})
    budget = chance.choice([None, {"maxUnavailable": 1}, {"maxUnavailable": 2}])
    return [app(name, *placed, budget=budget, cpu=chance.choice([1, 1, 1, 2, 3]), **fields), extra]


def scene(seed):
    """From clusters with room everywhere to some in which a zone, a label or the attach slots run out."""
    chance = random.Random(seed)
    cpu, slots, ssd = chance.choice([4, 8, 16]), chance.choice([1, 5, 9]), chance.choice([0.15, 0.6])
    zones = {f"n{number:02}": chance.choice("yyzz" + "y" * (seed % 4)) for number in range(chance.randint(12, 24))}
    nodes = [
        [
            make.node(name, chance.choice([3, cpu, cpu, cpu]), zone=zone, labels={"disk": "ssd"} if has_ssd else {}),
            make.csi_node(name, chance.choice([1, slots, slots])),
        ]
        for name, zone in zones.items()
        for has_ssd in [chance.random() < ssd]
    ]
    pending = [make.pod("late", cpu=chance.choice([1, 99]))] * chance.randint(0, 1)
    return [nodes, [random_app(chance, f"app{number}", zones) for number in range(len(zones) // 2)], pending]


def verdicts(cluster, reserve, steps):
    found = []
    with cluster.what_if():
        reservations = reserve()
        for node, avoid, keeps in steps:
            with reservations.trial(node, Fate.REBOOTED, avoid) as (trial, removal):
                found.append(without_moves(removal))
                if keeps and not removal.unplaced:
                    trial.keep()
    return found


def without_moves(removal):
    return vars(removal) | {"moves": None}


def test_each_trial_has_the_same_verdict_as_the_cluster_changes(monkeypatch):
    counted, with_pods = Counter(), SpareRoom.with_pods

    def counting(*arguments, **options):
        moving = with_pods(*arguments, **options)
        counted[bool(moving and moving.pods)] += 1
        return moving

    monkeypatch.setattr(SpareRoom, "with_pods", counting)
    for seed in range(40):
        check_trials(seed)
    assert min(counted[True], counted[False]) > 100, "the scenes must have both clear cases and doubtful ones"


def check_trials(seed):
    chance, cluster = random.Random(seed), make.cluster_of(scene(seed))
    names, suitable = sorted(cluster.all(Node)), SuitableNodes(cluster)
    for _ in range(3):
        simulator = DrainSimulator(cluster, EvictionPolicy(), newest_timestamp(cluster))
        chosen, pending = chance.sample(names, 7), list(cluster.pending.values())
        leaving, avoid = chosen[: chance.randint(0, 2)], chance.sample(names, 3)
        steps = [(node, chance.choice([(), (), avoid]), chance.random() < 0.7) for node in chosen[2:]]
        moving = simulator.on_the_move(leaving, pending=pending)
        plain = verdicts(cluster, partial(simulator.reserve, leaving, pending=pending), steps)
        postponed = partial(PostponedReservations, *moving, simulator.start_first, suitable, lambda _: None)
        assert verdicts(cluster, postponed, steps) == plain, seed
        for name in chance.sample(names, len(names) // 3):  # what is remembered of these nodes no longer holds
            node = cluster.get(Node, name)
            taints = () if node.spec.taints else (Taint("dedicated", "NoSchedule"),)
            cluster.upsert(replace(node, spec=replace(node.spec, taints=taints)))


@pytest.mark.parametrize("seed", range(3))
def test_the_plan_is_the_same(seed, monkeypatch):
    options = {"profiles": ["skip-blocked", "least-disruption"], "cap": 3}
    plan = upgrade(scene(seed), **options)
    monkeypatch.setattr(SpareRoom, "with_pods", lambda *_, **__: None)
    assert upgrade(scene(seed), **options) == plan


def test_counting_knows_every_plugin():
    """A new filter that reads other pods needs a rule in `SpareRoom` and `QuickMoves`, or in `needs_engine`."""
    assert sorted(REGISTRY) == [
        *("DynamicResources", "GangScheduling", "ImageLocality", "InterPodAffinity", "NodeAffinity"),
        *("NodeDeclaredFeatures", "NodeName", "NodePorts", "NodeResourcesBalancedAllocation", "NodeResourcesFit"),
        *("NodeVolumeLimits", "PodTopologySpread", "SchedulingGates", "TaintToleration", "VirtualNodes"),
        *("VolumeBinding", "VolumeMultiAttach", "VolumeRestrictions", "VolumeZone"),
    ]
