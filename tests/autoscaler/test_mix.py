import subprocess
import sys
from dataclasses import replace

import msgspec

from berth.autoscaler.plan import make_plan
from berth.cluster.load import newest_timestamp
from berth.nodegroups.group import find_groups
from berth.reason import Reason
from tests.builders import (
    EBS,
    bound,
    cluster_of,
    container,
    node,
    plan,
    pod,
    pod_spec,
    stateful_set,
    storage_class,
    workload,
)
from tests.nodegroups.pools import group
from tests.scheduling.cases import added, apart, cases, placed, term, waiting

GPU = "nvidia.com/gpu"
PAUSED = Reason("group-paused", "group g is paused")
UNLIMITED = ({"name": EBS, "unlimited": True},)


def web(replicas, cpu=1, name="web", **spec):
    return workload("Deployment", name, pod_spec(cpu=cpu, **spec), replicas=replicas)


def disks(replicas):
    return [storage_class(), stateful_set("db", replicas)]


def gpu_group(**spec):
    return group("gpu", template={"allocatable": {"cpu": 4, "memory": "16Gi", GPU: 1}}, **spec)


def gpu_pod():
    return pod("train", containers=[container(limits={GPU: 1}, cpu=1)])


def awkward():
    """Largest first takes three nodes of 10 cores, where two will do."""
    return [pod(f"p{number}", cpu=cpu) for number, cpu in enumerate((4, 4, 3, 3, 3, 3))]


def plan_with(*manifests, caps=None, blocker=None, upcoming=()):
    """Sets what only a live autoscaler knows on group g."""
    cluster = cluster_of(*manifests)
    state = {"scaling_blocker": blocker, "upcoming": dict.fromkeys(upcoming)}
    groups = [replace(each, **state) if each.name == "g" else each for each in find_groups(cluster)]
    result = make_plan(cluster, newest_timestamp(cluster), caps=caps, groups=groups)
    return msgspec.json.decode(msgspec.json.encode(result))


def last_reason(result):
    return result["pending"][-1]["reasons"][-1]


def test_the_mix_beats_the_greedy_choice():
    mix = plan(group(cpu=10, pricePerHour=2), awkward())["mix"]
    assert mix == {"measure": "price", "cost": 4, "lowerBound": 4, "greedyCost": 6}


def test_without_prices_the_measure_is_size():
    assert plan(group(cpu=10), awkward())["mix"] == {"measure": "size", "cost": 4, "lowerBound": 4, "greedyCost": 6}


def test_no_mix_where_nothing_is_bought():
    assert plan(group(), pod("p", cpu=5))["mix"] is None


def test_a_better_mix_keeps_equal_groups_level():
    assert added(plan(group("a", 10, "a"), group("b", 10, "b"), awkward())) == {"a": 1, "b": 1}


def test_the_solver_is_not_loaded_where_the_greedy_choice_is_plainly_best():
    script = (
        "import sys; from tests.autoscaler.test_mix import *;"
        "print(added(plan(group(), web(9))), 'highspy' in sys.modules);"
        "print(added(plan(group(cpu=10), awkward())), 'highspy' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["{'g': 3} False", "{'g': 2} True"]


@cases(
    "objects, expected, measure",
    {
        "an unpriced group that is not needed": ([gpu_group(), web(4)], {"l": 1}, "price"),
        "one that is needed": ([gpu_group(), gpu_pod(), web(7)], {"gpu": 1, "l": 1}, "size"),
    },
)
def test_prices_count_beside_an_unpriced_group(objects, expected, measure):
    result = plan(group("l", 16, pricePerHour=1), group("s", pricePerHour=2), objects)
    assert (added(result), result["mix"]["measure"]) == (expected, measure)


@cases(
    "objects, expected",
    {
        "whatever the price": ([group(priority=1, pricePerHour=9), web(8)], {"g": 2}),
        "until it is full": ([group(priority=1, pricePerHour=9, maxSize=1), web(8)], {"g": 1, "low": 1}),
        "even with room on the other": ([group(priority=1), pod("big", cpu=5), web(1)], {"g": 1, "low": 1}),
        "the cheapest of its equals": (
            [group(priority=1, pricePerHour=9), group("h", priority=1, pricePerHour=5), web(4)],
            {"h": 1},
        ),
    },
)
def test_a_preferred_group_comes_first(objects, expected):
    assert added(plan(group("low", 8, pricePerHour=1), objects)) == expected


def test_a_blocked_group_does_not_grow():
    result = plan_with(
        group(cpu=8, pricePerHour=1), group("h", pricePerHour=5), web(4), pod("big", cpu=5), blocker=PAUSED
    )
    assert (added(result), waiting(result)) == ({"h": 1}, {"big": ["no-nodes", "group-paused", "group-unsuitable"]})


def test_a_blocked_groups_upcoming_node_takes_pods():
    result = plan_with(group(), web(5), blocker=PAUSED, upcoming=["soon"])
    assert sorted(codes[-1] for codes in waiting(result).values()) == ["group-paused", *["node-booting"] * 4]


def test_upcoming_nodes_are_packed_as_well_as_new_ones():
    result = plan_with(group(cpu=10), awkward(), upcoming=["soon", "later"])
    assert (added(result), {entry["expectedNode"] for entry in result["pending"]}) == ({}, {"soon", "later"})


def test_upcoming_nodes_count_toward_max_size_and_caps():
    assert added(plan_with(group(maxSize=2), web(20), upcoming=["soon"])) == {"g": 1}
    assert added(plan_with(group(), node("n", 0), web(20), upcoming=["soon"], caps={"nodes": 4})) == {"g": 2}


def test_an_upcoming_node_will_teach_the_limit():
    result = plan_with(group(drivers=None), disks(1), upcoming=["soon"])
    assert (added(result), last_reason(result)["message"].endswith("until soon reports it")) == ({}, True)


@cases(
    "state, code",
    {"blocked": ({"blocker": PAUSED}, "group-paused"), "capped": ({"caps": {"cpu": 3000}}, "cluster-cap")},
)
def test_no_node_is_added_to_learn_a_limit(state, code):
    result = plan_with(group(drivers=None), disks(1), **state)
    assert (added(result), last_reason(result)["code"]) == ({}, code)


def test_a_cap_is_named():
    result = plan(group(), node("n", 2), web(9), caps={"cpu": 9000, "nodes": 9})
    assert added(result) == {"g": 1}
    assert last_reason(result)["message"] == "a new node of group g would take the cluster past its cap on cpu"


def test_a_cap_that_is_passed_stops_only_groups_that_add_to_it():
    busy = node("n", 0, room={GPU: 8})
    result = plan(group(), gpu_group(), busy, gpu_pod(), web(1), caps={GPU: 4})
    assert (added(result), last_reason(result)["code"]) == ({"g": 1}, "cluster-cap")


def test_scarce_room_goes_to_priority_and_then_to_the_most_pods():
    pods = [pod("urgent", cpu=2, priority=1), pod("large", cpu=2), pod("a", cpu=1), pod("b", cpu=1)]
    assert sorted(placed(plan(group(), pods, caps={"nodes": 1}))) == ["a", "b", "urgent"]


def test_an_unlimited_driver_has_no_limit():
    claims = [f"c{number}" for number in range(1100)]
    groups = [group(drivers=UNLIMITED, pricePerHour=1), group("h", pricePerHour=0.9)]
    result = plan(groups, [bound(name) for name in claims], pod("p", claims=claims), pod("q"))
    assert (added(result), result["mix"]["lowerBound"]) == ({"g": 1}, 1)


def test_the_bound_counts_a_shared_volume_at_most_once():
    sharers = [pod(f"p{number}", claims=["c"]) for number in range(12)]
    mix = plan(group(pricePerHour=1), bound("c", mode="ReadWriteMany"), sharers)["mix"]
    assert (mix["cost"], mix["lowerBound"]) == (1, 1)


def test_host_ports_keep_pods_of_different_apps_apart():
    listening = [container(cpu="1") | {"ports": [{"containerPort": 80, "hostPort": 80}]}]
    pods = [pod(name, containers=listening) for name in "ab"]
    result = plan(group(cpu=11, pricePerHour=1), awkward(), pods)
    assert (added(result), placed(result)["a"] != placed(result)["b"]) == ({"g": 2}, True)


@cases(
    "objects, code, message",
    {
        "slots": (
            disks(10),
            "attach-slots",
            f"attach slots, not CPU: the new nodes use 100% of {EBS} slots, 12% of CPU, 4% of memory",
        ),
        "CPU": (web(8), "cpu", "CPU, not memory: the new nodes use 100% of CPU, 3% of memory"),
        "both": (web(8, memory="4Gi"), "cpu", "CPU: the new nodes use 100% of CPU, 100% of memory"),
        "memory": (web(2, memory="12Gi"), "memory", "memory, not CPU: the new nodes use 75% of memory, 25% of CPU"),
        "pods": (web(110, "10m", memory=0), "pod-count", "pod count, not CPU: the new nodes use 100% of pod count"),
        "a device": (gpu_pod(), "resource", f"{GPU}, not CPU: the new nodes use 100% of {GPU}"),
        "peers": (web(3, affinity=apart(term("web"))), "anti-affinity", "anti-affinity or host ports, not CPU"),
    },
)
def test_what_limits_a_group(objects, code, message):
    room = {"cpu": 4, "memory": "16Gi", GPU: 1}
    (entry,) = plan(group(template={"allocatable": room}), objects)["scaleUp"]
    assert (entry["limitedBy"]["code"], entry["limitedBy"]["message"][: len(message)]) == (
        f"limited-by-{code}",
        message,
    )
