from collections import Counter

from tests.builders import ZONE, bound, claim, node, node_group, plan, pod, pod_spec, storage_class, workload
from tests.nodegroups.pools import full_member, group
from tests.scheduling.cases import added, apart, cases, placed, spread, term, waiting

GPU = "nvidia.com/gpu"
TYPE = "node.kubernetes.io/instance-type"


def web(replicas, cpu=1, **spec):
    return workload("Deployment", "web", pod_spec(cpu=cpu, **spec), replicas=replicas)


def per_zone(result):
    zones = {each["name"]: each["zone"] for entry in result["scaleUp"] for each in entry["details"]}
    return Counter(zones[on] for name, on in placed(result).items() if name.startswith("web"))


@cases(
    "objects, expected, cost",
    {
        "from zero": ([group(), web(9)], {"g": 3}, None),
        "existing room first": ([group(), node("n", 5), web(9)], {"g": 1}, None),
        "up to maxSize": ([group(maxSize=2), web(9)], {"g": 2}, None),
        "then another group": (
            [group(maxSize=1, pricePerHour=1), group("h", pricePerHour=2), web(9)],
            {"g": 1, "h": 2},
            5,
        ),
        "a small node for little": ([group("l", 16, pricePerHour=3), group("s", pricePerHour=1), web(2)], {"s": 1}, 1),
        "a large node where it is cheaper": (
            [group("l", 16, pricePerHour=3), group("s", pricePerHour=1), web(16)],
            {"l": 1},
            3,
        ),
        "the least waste without prices": ([group("l", 16), group("s"), web(2)], {"s": 1}, None),
        "an idle GPU is waste": (
            [group("a", template={"allocatable": {"cpu": 4, "memory": "16Gi", GPU: 1}}), group("b"), web(2)],
            {"b": 1},
            None,
        ),
        "no total where a price is missing": (
            [group(maxSize=1, pricePerHour=1), group("h", maxSize=1), web(8)],
            {"g": 1, "h": 1},
            None,
        ),
        "nothing to add costs nothing": ([group(pricePerHour=1)], {}, 0),
        "equal groups grow level": ([group("a", zone="a"), group("b", zone="b"), web(16)], {"a": 2, "b": 2}, None),
        "the volume's zone": (
            [group("a", zone="a"), group("b", zone="b"), bound("c", zone="b"), pod("p", claims=["c"])],
            {"b": 1},
            None,
        ),
        "a node each for anti-affinity": ([group(), web(3, affinity=apart(term("web")))], {"g": 3}, None),
    },
)
def test_what_is_added(objects, expected, cost):
    result = plan(objects)
    assert (added(result), result["addedCostPerHour"]) == (expected, cost)


def test_scale_up_can_be_turned_off():
    assert waiting(plan(group(), pod("p"), grow=False)) == {"p": ["no-nodes"]}


def test_the_last_node_goes_to_the_higher_priority():
    assert list(placed(plan(group(maxSize=1), pod("a", cpu=4), pod("z", cpu=3, priority=1)))) == ["z"]


def test_a_group_says_why_it_would_not_help():
    (entry,) = plan(group(), pod("p", cpu=5))["pending"]
    assert entry["reasons"][-1]["message"] == "a new node of group g would not help: Insufficient cpu"


def test_one_price_for_several_types_buys_the_smallest_that_will_do():
    members = [full_member("m", cpu=64, labels={TYPE: "huge"}), full_member("n", labels={TYPE: "small"})]
    (entry,) = plan(members, node_group("g", pricePerHour=1), pod("p"))["scaleUp"]
    assert [each["instanceType"] for each in entry["details"]] == ["small"]


def test_zone_anti_affinity_takes_one_node_in_each_zone():
    result = plan(group("a", zone="a"), group("b", zone="b"), web(3, affinity=apart(term("web", ZONE))))
    assert (added(result), list(waiting(result).values())) == (
        {"a": 1, "b": 1},
        [["no-nodes", *["group-unsuitable"] * 2]],
    )


def test_zone_spread_grows_every_zone_of_a_group():
    members = [full_member(zone, zone=zone) for zone in "abc"]
    result = plan(members, node_group("g"), web(6, topologySpreadConstraints=spread("web")))
    assert (added(result), per_zone(result)) == ({"g": 3}, {"a": 2, "b": 2, "c": 2})


def test_a_zone_that_cannot_grow_caps_the_others():
    result = plan(node("n", 0, zone="z"), group(zone="a"), web(6, topologySpreadConstraints=spread("web")))
    assert (added(result), per_zone(result)) == ({"g": 1}, {"a": 1})


def test_spread_holds_over_a_zone_that_a_later_pod_opens():
    app = web(4, priority=1, topologySpreadConstraints=spread("web"))
    result = plan(group("a", zone="a"), group("b", zone="b"), app, pod("p", nodeSelector={ZONE: "b"}))
    assert (added(result), per_zone(result), waiting(result)) == ({"a": 1, "b": 1}, {"a": 2, "b": 2}, {})


@cases("disk", {"bound": bound("c"), "unbound": [storage_class(), claim("c")]})
def test_pods_that_share_a_disk_get_a_node_with_room_for_both(disk):
    pods = [pod("first", cpu=3), pod("p", cpu=1, claims=["c"]), pod("q", cpu=1, claims=["c"])]
    assert placed(plan(group(), disk, pods)) == {"first": "g-new-1", "p": "g-new-2", "q": "g-new-2"}


def test_a_new_nodes_name_is_not_one_in_use():
    assert placed(plan(group(), full_member("g-new-1"), pod("p"))) == {"p": "g-new-2"}


def test_a_node_that_is_left_empty_after_a_zone_opens_is_not_bought():
    groups = [group("a", 32, "a", pricePerHour=1), group("b", 16, "b", pricePerHour=9)]
    app = web(2, memory="4Gi", priority=1, topologySpreadConstraints=spread("web", maxSkew=2))
    result = plan(groups, app, pod("p", nodeSelector={ZONE: "b"}))
    assert (added(result), waiting(result)) == ({"b": 1}, {})


@cases("price", {"dear": 999_999, "the most allowed": 1e12})
def test_a_last_resort_group_does_not_blur_the_prices_of_the_others(price):
    sizes = {"a": (7, {"cpu": "1500m"}), "b": (5, {"cpu": "700m", "memory": "5Gi"}), "c": (3, {"cpu": 3})}
    apps = [workload("Deployment", name, pod_spec(**asks), replicas=count) for name, (count, asks) in sizes.items()]
    mix = plan(
        apps, group("s", 4, pricePerHour=0.2), group("m", 8, pricePerHour=0.37), group("x", 16, pricePerHour=price)
    )["mix"]
    assert (round(mix["cost"], 6), round(mix["lowerBound"], 6)) == (1.11, 1.11)
