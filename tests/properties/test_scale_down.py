"""Replays scale-downs with arithmetic that shares nothing with the engine, and checks that none is undone."""

import random
from collections import Counter

import pytest

from berth.autoscaler.scale_down import plan
from tests import builders as make

CPU, SLOTS = 8, 4


def scene(seed):
    """Each pod's node, CPU, and its disk's zone if it has one."""
    chance = random.Random(seed)
    zones, pods = {f"n{number}": chance.choice("ab") for number in range(chance.randint(3, 9))}, {}
    for name, zone in zones.items():
        for number in range(chance.randint(0, SLOTS)):
            pods[f"{name}-{number}"] = (name, chance.randint(1, 2), chance.choice([zone, None]))
    return zones, pods, chance.randint(0, 3)


def manifests(zones, pods, least):
    yield make.node_group("g", minSize=least)
    for name, zone in zones.items():
        yield [make.node(name, CPU, zone=zone, labels={"pool": "g"}), make.csi_node(name, SLOTS)]
    for name, (on, cpu, zone) in pods.items():
        yield make.pod(name, on, meta=make.owner("ReplicaSet", "web"), cpu=cpu, claims=[name] if zone else [])
        yield make.bound(name, zone=zone) if zone else []


def removed(seed):
    return len(make.plan(*manifests(*scene(seed)), shrink_below=1)["scaleDown"])


def test_choosing_by_sums_removes_about_as_many_nodes_as_packing(monkeypatch):
    by_packing = sum(map(removed, range(40)))
    monkeypatch.setattr(plan, "ALWAYS_SCORED", 0)
    assert sum(map(removed, range(40))) >= 0.98 * by_packing > 40


@pytest.mark.parametrize("packed_up_to", [100, 0])
@pytest.mark.parametrize("seed", range(60))
def test_what_stays_holds_every_pod_and_nothing_is_bought_back(seed, packed_up_to, monkeypatch):
    monkeypatch.setattr(plan, "ALWAYS_SCORED", packed_up_to)
    zones, pods, least = scene(seed)
    result = make.plan(*manifests(zones, pods, least), shrink_below=1)
    moves = {key.removeprefix("default/"): to for entry in result["scaleDown"] for key, to in entry["moves"].items()}
    staying = {entry["node"]: zones[entry["node"]] for entry in result["kept"]}
    assert sorted([*staying, *(entry["node"] for entry in result["scaleDown"])]) == sorted(zones)
    assert len(staying) >= least
    after = {name: (moves.get(name, on), cpu, zone) for name, (on, cpu, zone) in pods.items()}
    used, taken = Counter(), Counter()
    for on, cpu, zone in after.values():
        assert staying[on] == (zone or staying[on])
        used[on], taken[on] = used[on] + cpu, taken[on] + bool(zone)
    assert all(used[name] <= CPU and taken[name] <= SLOTS for name in staying)
    assert make.plan(*manifests(staying, after, least))["scaleUp"] == []
