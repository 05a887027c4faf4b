"""Small scale-ups against a brute force over every way to share the pods out, and larger ones against their rules."""

import random
from collections import Counter
from itertools import product
from typing import NamedTuple

import pytest

from tests.builders import EBS, HOSTNAME, ZONE, bound, node_group, plan, pod, pod_spec, workload
from tests.nodegroups.pools import group
from tests.scheduling.cases import apart, near, placed, spread, term


class GroupCase(NamedTuple):
    name: str
    allocatable: tuple[int, int, int, int]  # cores, GiB, pods and slots
    zone: str
    price: float
    most: int
    priority: int


class PodCase(NamedTuple):
    name: str
    needs: tuple[int, int, int, int]
    zone: str | None
    apart: bool
    priority: int


def small_case(seed, scarce):
    pick = random.Random(seed).choice
    groups = [
        GroupCase(
            f"g{number}",
            (pick((4, 6, 8, 16)), pick((8, 16, 32)), pick((3, 110)), pick((2, 3, 8))),
            "ab"[number % 2],
            pick(range(4, 20)) / 4,
            pick((1, 2, 9)) if scarce else 9,
            pick((0, 0, 1)) if scarce else 0,
        )
        for number in range(3)
    ]
    pods = []
    for number in range(6):
        disks = pick((0, 0, 1, 2))
        needs = (pick((1, 2, 3, 4)), pick((1, 3, 5, 8)), 1, disks)
        zone = pick("ab") if disks else None
        pods.append(PodCase(f"p{number}", needs, zone, pick((0, 0, 0, 1)), pick((0, 0, 5)) if scarce else 0))
    return groups, pods, pick(({}, {"nodes": 2}, {"cpu": 14_000})) if scarce else {}


def manifests(groups, pods):
    for group_case in groups:
        cores, memory, most_pods, slots = group_case.allocatable
        template = {
            "allocatable": {"cpu": cores, "memory": f"{memory}Gi", "pods": most_pods},
            "labels": {ZONE: group_case.zone},
            "csiDrivers": [{"name": EBS, "attachLimit": slots}],
        }
        yield node_group(
            group_case.name,
            template,
            pricePerHour=group_case.price,
            maxSize=group_case.most,
            priority=group_case.priority,
        )
    for pod_case in pods:
        claims = [f"{pod_case.name}-{number}" for number in range(pod_case.needs[3])]
        yield [bound(claim, zone=pod_case.zone) for claim in claims]
        rules = {"labels": {"app": "solo"}, "affinity": apart(term("solo"))} if pod_case.apart else {}
        yield pod(
            pod_case.name,
            cpu=pod_case.needs[0],
            memory=f"{pod_case.needs[1]}Gi",
            claims=claims,
            priority=pod_case.priority,
            **rules,
        )


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for index, block in enumerate(rest):
            yield [*rest[:index], [items[0], *block], *rest[index + 1 :]]


def fits(group_case, block):
    has_resources = all(
        sum(pod_case.needs[index] for pod_case in block) <= allocatable
        for index, allocatable in enumerate(group_case.allocatable)
    )
    return (
        has_resources
        and all(pod_case.zone in (None, group_case.zone) for pod_case in block)
        and sum(pod_case.apart for pod_case in block) < 2
    )


def allowed(bought, caps):
    within_caps = len(bought) <= caps.get("nodes", 99) and sum(
        each.allocatable[0] for each in bought
    ) * 1000 <= caps.get("cpu", 1e9)
    return within_caps and all(count <= group_case.most for group_case, count in Counter(bought).items())


def badness(nodes, pods, top):
    left = Counter(pod_case.priority for pod_case in pods) - Counter(
        pod_case.priority for _, block in nodes for pod_case in block
    )
    on_less_preferred = sum(len(block) for group_case, block in nodes if group_case.priority < top)
    return left[5], left[0], on_less_preferred, sum(group_case.price for group_case, _ in nodes)


def every_plan(groups, pods, caps):
    """The block with None in it holds the pods that are left out."""
    for blocks in partitions([None, *pods]):
        blocks = [block for block in blocks if None not in block]
        for bought in product(*([group_case for group_case in groups if fits(group_case, block)] for block in blocks)):
            if allowed(bought, caps):
                yield list(zip(bought, blocks, strict=True))


@pytest.mark.parametrize("scarce", [False, True], ids=["plenty", "priorities and caps"])
@pytest.mark.parametrize("seed", range(30))
def test_small_cases_match_brute_force(seed, scarce):
    groups, pods, caps = small_case(seed, scarce)
    result = plan(list(manifests(groups, pods)), caps=caps)
    on, by_name = placed(result), {group_case.name: group_case for group_case in groups}
    nodes = [
        (by_name[entry["group"]], [pod_case for pod_case in pods if on.get(pod_case.name) == name])
        for entry in result["scaleUp"]
        for name in entry["nodes"]
    ]
    assert all(fits(*node) for node in nodes) and allowed([group_case for group_case, _ in nodes], caps)
    top = max(group_case.priority for group_case in groups)
    best = min(badness(each, pods, top) for each in every_plan(groups, pods, caps))
    assert badness(nodes, pods, top) == best
    if nodes:
        assert (result["mix"]["cost"], result["mix"]["lowerBound"]) == (best[-1], best[-1])


@pytest.mark.parametrize("merged", [False, True], ids=["as they are", "classes merged"])
@pytest.mark.parametrize("seed", range(15))
def test_the_bounds_for_large_cases_are_never_above_brute_force(seed, merged, monkeypatch):
    monkeypatch.setattr("berth.autoscaler.scale_up.mix.exact._MOST_CLASSES", 0)
    if merged:
        monkeypatch.setattr("berth.autoscaler.scale_up.mix.coarse._MOST_PAIRS", 8)
    groups, pods, _ = small_case(seed, scarce=False)
    mix = plan(list(manifests(groups, pods)))["mix"]
    best = min(badness(each, pods, 0) for each in every_plan(groups, pods, {}))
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
