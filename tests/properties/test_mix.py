"""Small scale-ups against a brute force over every way to share the pods out, and larger ones against their rules."""

import random
from collections import Counter
from itertools import product
from typing import NamedTuple

import pytest

from tests.builders import EBS, HOSTNAME, ZONE, bound, node_group, plan, pod, pod_spec, workload
from tests.nodegroups.pools import group
from tests.scheduling.cases import apart, near, placed, spread, term


class Kind(NamedTuple):
    name: str
    room: tuple[int, int, int, int]  # cores, GiB, pods and slots
    zone: str
    price: float
    most: int
    priority: int


class Wish(NamedTuple):
    name: str
    needs: tuple[int, int, int, int]
    zone: str | None
    apart: bool
    priority: int


def small_case(seed, scarce):
    pick = random.Random(seed).choice
    kinds = [
        Kind(
            f"g{number}",
            (pick((4, 6, 8, 16)), pick((8, 16, 32)), pick((3, 110)), pick((2, 3, 8))),
            "ab"[number % 2],
            pick(range(4, 20)) / 4,
            pick((1, 2, 9)) if scarce else 9,
            pick((0, 0, 1)) if scarce else 0,
        )
        for number in range(3)
    ]
    wishes = []
    for number in range(6):
        disks = pick((0, 0, 1, 2))
        needs = (pick((1, 2, 3, 4)), pick((1, 3, 5, 8)), 1, disks)
        zone = pick("ab") if disks else None
        wishes.append(Wish(f"p{number}", needs, zone, pick((0, 0, 0, 1)), pick((0, 0, 5)) if scarce else 0))
    return kinds, wishes, pick(({}, {"nodes": 2}, {"cpu": 14_000})) if scarce else {}


def manifests(kinds, wishes):
    for kind in kinds:
        cores, memory, pods, slots = kind.room
        template = {
            "allocatable": {"cpu": cores, "memory": f"{memory}Gi", "pods": pods},
            "labels": {ZONE: kind.zone},
            "csiDrivers": [{"name": EBS, "attachLimit": slots}],
        }
        yield node_group(kind.name, template, pricePerHour=kind.price, maxSize=kind.most, priority=kind.priority)
    for wish in wishes:
        claims = [f"{wish.name}-{number}" for number in range(wish.needs[3])]
        yield [bound(claim, zone=wish.zone) for claim in claims]
        rules = {"labels": {"app": "solo"}, "affinity": apart(term("solo"))} if wish.apart else {}
        yield pod(
            wish.name, cpu=wish.needs[0], memory=f"{wish.needs[1]}Gi", claims=claims, priority=wish.priority, **rules
        )


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for index, block in enumerate(rest):
            yield [*rest[:index], [items[0], *block], *rest[index + 1 :]]


def holds(kind, block):
    roomy = all(sum(wish.needs[index] for wish in block) <= room for index, room in enumerate(kind.room))
    return roomy and all(wish.zone in (None, kind.zone) for wish in block) and sum(wish.apart for wish in block) < 2


def allowed(bought, caps):
    within_caps = len(bought) <= caps.get("nodes", 99) and sum(each.room[0] for each in bought) * 1000 <= caps.get(
        "cpu", 1e9
    )
    return within_caps and all(count <= kind.most for kind, count in Counter(bought).items())


def demerits(nodes, wishes, top):
    left = Counter(wish.priority for wish in wishes) - Counter(wish.priority for _, block in nodes for wish in block)
    detours = sum(len(block) for kind, block in nodes if kind.priority < top)
    return left[5], left[0], detours, sum(kind.price for kind, _ in nodes)


def every_plan(kinds, wishes, caps):
    """The block with None in it holds the pods that are left out."""
    for blocks in partitions([None, *wishes]):
        blocks = [block for block in blocks if None not in block]
        for bought in product(*([kind for kind in kinds if holds(kind, block)] for block in blocks)):
            if allowed(bought, caps):
                yield list(zip(bought, blocks, strict=True))


@pytest.mark.parametrize("scarce", [False, True], ids=["plenty", "priorities and caps"])
@pytest.mark.parametrize("seed", range(30))
def test_small_cases_match_brute_force(seed, scarce):
    kinds, wishes, caps = small_case(seed, scarce)
    result = plan(list(manifests(kinds, wishes)), caps=caps)
    on, by_name = placed(result), {kind.name: kind for kind in kinds}
    nodes = [
        (by_name[entry["group"]], [wish for wish in wishes if on.get(wish.name) == name])
        for entry in result["scaleUp"]
        for name in entry["nodes"]
    ]
    assert all(holds(*node) for node in nodes) and allowed([kind for kind, _ in nodes], caps)
    top = max(kind.priority for kind in kinds)
    best = min(demerits(each, wishes, top) for each in every_plan(kinds, wishes, caps))
    assert demerits(nodes, wishes, top) == best
    if nodes:
        assert (result["mix"]["cost"], result["mix"]["lowerBound"]) == (best[-1], best[-1])


@pytest.mark.parametrize("merged", [False, True], ids=["as they are", "sorts merged"])
@pytest.mark.parametrize("seed", range(15))
def test_the_bounds_for_large_cases_are_never_above_brute_force(seed, merged, monkeypatch):
    monkeypatch.setattr("berth.autoscaler.scale_up.mix.exact._MOST_SORTS", 0)
    if merged:
        monkeypatch.setattr("berth.autoscaler.scale_up.mix.coarse._MOST_PAIRS", 8)
    kinds, wishes, _ = small_case(seed, scarce=False)
    mix = plan(list(manifests(kinds, wishes)))["mix"]
    best = min(demerits(each, wishes, 0) for each in every_plan(kinds, wishes, {}))
    assert 0 < mix["lowerBound"] <= best[-1] <= mix["cost"] <= mix["greedyCost"]


def entangled_case(seed):
    """Too large to solve exactly. Some apps spread, some keep apart, and one follows another."""
    pick = random.Random(seed).choice
    groups = [
        group(f"{name}-{zone}", zone=zone, pricePerHour=price, template={"allocatable": {"cpu": cpu, "memory": memory}})
        for name, cpu, memory, price in (("compute", 16, "32Gi", 3), ("memory", 8, "64Gi", 2.5))
        for zone in "abc"
    ]
    rules = {
        "spread": {"topologySpreadConstraints": spread("spread")},
        "by-host": {"topologySpreadConstraints": spread("by-host", HOSTNAME)},
        "solo": {"affinity": apart(term("solo"))},
        "shy": {"affinity": apart(term("app-1"))},
        "follower": {"affinity": near(term("app-0"))},
    } | {f"app-{number}": {} for number in range(26)}
    sizes = {name: (pick((250, 700, 1500, 3000)), pick((1, 2, 5, 11))) for name in rules} | {"follower": (0, 0)}
    apps = [
        workload("Deployment", name, pod_spec(f"{cpu}m", f"{memory}Gi", **rules[name]), replicas=pick((4, 7, 12)))
        for name, (cpu, memory) in sizes.items()
    ]
    return [*groups, *apps], sizes


@pytest.mark.parametrize("seed", range(3))
def test_a_cheaper_mix_keeps_every_rule(seed):
    objects, sizes = entangled_case(seed)
    result = plan(objects)
    apps_on = {name: [] for entry in result["scaleUp"] for name in entry["nodes"]}
    for entry in result["placements"]:
        apps_on[entry["node"]].append(entry["owner"].rpartition("/")[2])
    zones = Counter()
    for name, apps in apps_on.items():
        cpu, memory = (16_000, 32) if name.startswith("compute") else (8000, 64)
        assert 0 < sum(sizes[app][0] for app in apps) <= cpu and sum(sizes[app][1] for app in apps) <= memory
        assert apps.count("solo") < 2 and not {"shy", "app-1"} <= set(apps)
        assert "follower" not in apps or "app-0" in apps
        zones[name.split("-")[1]] += apps.count("spread")
    assert max(zones.values()) - min(zones.values()) <= 1
    assert not result["pending"]
    assert result["mix"]["lowerBound"] <= result["mix"]["cost"] < result["mix"]["greedyCost"]
    assert plan(random.Random(seed).sample(objects, len(objects))) == result
