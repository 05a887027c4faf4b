from tests.builders import EBS, node, plan, pod, stateful_set, storage_class
from tests.nodegroups.pools import group
from tests.scheduling.cases import added, cases, taint, waiting, warned

DISKS = [storage_class(), stateful_set("s", 12)]
UNKNOWN = group(drivers=None)


@cases(
    "objects, expected",
    {
        "no drivers are declared": (UNKNOWN, {"g": 1}),
        "a driver is declared without a limit": (group(drivers=[{"name": EBS}]), {"g": 1}),
        "one node of the cheapest group": (
            [group("a", drivers=None, pricePerHour=2), group("b", drivers=None, pricePerHour=1)],
            {"b": 1},
        ),
        "a node that has yet to report will teach it": ([UNKNOWN, node("n", labels={"pool": "g"})], {}),
        "a node that is added anyway will teach it": ([UNKNOWN, pod("plain")], {"g": 1}),
    },
)
def test_at_most_one_node_is_added_to_learn(objects, expected):
    result = plan(objects, DISKS)
    assert added(result) == expected
    assert [codes[-1] for codes in waiting(result).values()] == ["attach-limit-unknown"] * 12


def test_the_plan_says_why_it_adds_the_node():
    assert "attach-limit-unknown" in warned(plan(UNKNOWN, DISKS))


@cases(
    "objects, expected",
    {
        "another group's limit is known": ([UNKNOWN, group("known")], {"known": 3}),
        "it is declared unlimited": (group(drivers=[{"name": EBS, "unlimited": True}]), {"g": 1}),
        "the group is declared to have no drivers": (group(drivers=[]), {}),
        "the pods would not fit anyway": (group(drivers=None, template={"taints": [taint("x")]}), {}),
        "the group cannot grow": (group(drivers=None, maxSize=0), {}),
    },
)
def test_nothing_is_learnt(objects, expected):
    result = plan(objects, DISKS)
    assert added(result) == expected
    assert "attach-limit-unknown" not in warned(result)
