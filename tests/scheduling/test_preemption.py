from tests.builders import (
    HOSTNAME,
    ZONE,
    attachment,
    bound,
    budget,
    claim,
    container,
    csi_node,
    node,
    owner,
    plan,
    pod,
    storage_class,
    workload,
)
from tests.scheduling.cases import apart, cases, near, placed, short, term, waiting, warned

GUARDED = {"app": "guarded"}
NODES = [node("a", 2), node("b", 2)]


def low(name, priority=0, cpu=2, **spec):
    """Runs on the node that its name starts with."""
    return pod(name, on=name[0], cpu=cpu, priority=priority, **spec)


def high(name="p", cpu=2, **spec):
    return pod(name, cpu=cpu, priority=10, **spec)


def evicted(result):
    return {short(entry["pod"]): [short(victim) for victim in entry["victims"]] for entry in result["preemptions"]}


def started(day):
    return {"startTime": f"2026-01-0{day}T00:00:00Z"}


def allowing(count):
    return budget("pdb", GUARDED, {"disruptionsAllowed": count}, minAvailable=1)


@cases(
    "running, victims",
    {
        "the lowest top priority": ([low("a1", 5), low("b1", 4, 1), low("b2", 4, 1)], ["b1", "b2"]),
        "then the lowest sum": ([low("a1", 4, 1), low("a2", 4, 1), low("b1", 4, 1), low("b2", 1, 1)], ["b1", "b2"]),
        "then the fewest": ([low("a1", 0, 1), low("a2", 0, 1), low("b1")], ["b1"]),
        "then the youngest": ([low("a1", status=started(1)), low("b1", status=started(2))], ["b1"]),
        "a kept budget before all": ([low("a1", labels=GUARDED), low("b1", 9), allowing(0)], ["b1"]),
        "a budget with room is no bar": ([low("a1", labels=GUARDED), low("b1", 9), allowing(1)], ["a1"]),
    },
)
def test_choice_of_node(running, victims):
    result = plan(NODES, running, high())
    assert (evicted(result), placed(result), warned(result)) == ({"p": victims}, {"p": victims[0][0]}, [])


@cases(
    "running, victim",
    {
        "the lowest priority": ([low("a1", 1, 1), low("a2", 2, 1)], "a1"),
        "the youngest": ([low("a1", 0, 1, status=started(2)), low("a2", 0, 1, status=started(1))], "a1"),
        "the one without a budget": ([low("a1", 1, 1, labels=GUARDED), low("a2", 2, 1), allowing(0)], "a2"),
    },
)
def test_only_one_pod_goes(running, victim):
    assert evicted(plan(NODES[0], running, high(cpu=1))) == {"p": [victim]}


@cases(
    "running, asking",
    {
        "equal priority": (low("a1", 10), high()),
        "policy Never": (low("a1"), high(preemptionPolicy="Never")),
        "too large even then": (low("a1"), high(cpu=3)),
        "a selector is in the way": (low("a1"), high(nodeSelector={"a": "b"})),
        "the victim is the peer that it needs": (low("a1", labels={"app": "db"}), high(affinity=near(term("db")))),
    },
)
def test_nothing_is_preempted(running, asking):
    result = plan(NODES[0], running, asking)
    assert (evicted(result), list(waiting(result))) == ({}, ["p"])


PORT = [container() | {"ports": [{"containerPort": 80, "hostPort": 80}]}]
DISKS = [csi_node("a", 1), bound("old"), bound("new"), bound("solo", "ReadWriteOncePod")]


@cases(
    "held, wanted",
    {
        "a port": ({"containers": PORT}, {"containers": PORT}),
        "its own anti-affinity": ({"labels": {"app": "db"}}, {"affinity": apart(term("db"))}),
        "the victim's anti-affinity": ({"affinity": apart(term("web"))}, {"labels": {"app": "web"}}),
        "a slot": ({"claims": ["old"]}, {"claims": ["new"]}),
        "a ReadWriteOncePod claim": ({"claims": ["solo"]}, {"claims": ["solo"]}),
    },
)
def test_only_the_pod_in_the_way_goes(held, wanted):
    assert evicted(plan(node("a"), DISKS, low("a1", 5, **held), low("a2"), high(**wanted))) == {"p": ["a1"]}


def test_an_attached_disk_keeps_its_slot():
    result = plan(node("a"), DISKS, low("a1", claims=["old"]), attachment("old", "a"), high(claims=["new"]))
    assert (evicted(result), waiting(result)) == ({}, {"p": ["attach-slots-full"]})


def test_a_budget_is_broken_with_a_warning_when_it_must_be():
    result = plan(NODES[0], low("a1", labels=GUARDED), allowing(0), high())
    assert (evicted(result), warned(result)) == ({"p": ["a1"]}, ["preemption-breaks-budget"])


@cases(
    "terms",
    {
        "from its status": allowing(1),
        "from minAvailable": budget("pdb", GUARDED, minAvailable=1),
    },
)
def test_one_preemption_spends_a_budget_for_the_next(terms):
    running = [low("a1", labels=GUARDED), low("b1", labels=GUARDED), low("c1", 9)]
    assert evicted(plan(NODES, node("c", 2), running, terms, high(), high("q"))) == {"p": ["a1"], "q": ["c1"]}


@cases(
    "terms, broken",
    {
        "maxUnavailable rounds up": ({"maxUnavailable": "1%"}, False),
        "minAvailable rounds up": ({"minAvailable": "51%"}, True),
        "maxUnavailable 0": ({"maxUnavailable": 0}, True),
    },
)
def test_a_budget_without_status(terms, broken):
    running = [
        pod(f"guarded-{n}", on=on, cpu=2, labels=GUARDED, meta=owner("StatefulSet", "guarded"))
        for n, on in enumerate("ab")
    ]
    result = plan(
        NODES, workload("StatefulSet", "guarded", replicas=2), running, budget("pdb", GUARDED, **terms), high()
    )
    assert warned(result) == ["preemption-breaks-budget"] * broken + ["victims-will-return"]


def test_the_search_goes_past_many_nodes_to_keep_a_budget():
    guarded = [[node(f"n{n}", 2), pod(f"g{n}", on=f"n{n}", cpu=2, labels=GUARDED)] for n in range(120)]
    assert evicted(plan(guarded, node("z", 2), low("z1", 9), allowing(0), high())) == {"p": ["z1"]}


def test_one_replicas_failure_does_not_stand_for_a_pod_with_other_labels():
    full = [[node(f"n{n:03}", 2, zone="a"), pod(f"l{n}", on=f"n{n:03}", cpu=2)] for n in range(120)]
    guard = pod("guard", on="n000", cpu=0, priority=99, affinity=apart(term("web", ZONE)))
    assert evicted(plan(full, guard, high(labels={"app": "web"}), high("q"))) == {"q": ["l0"]}


# "late" can go nowhere until "peer" is placed, by when "early" has taken its room.
LATE = [
    high("late", affinity=near(term("peer"))),
    high("peer", cpu=0, labels={"app": "peer"}, nodeSelector={HOSTNAME: "a"}),
]


def test_a_pod_that_was_only_planned_moves_with_its_claim():
    early = pod("early", cpu=2, priority=5, claims=["c"])
    result = plan(NODES, csi_node("a"), csi_node("b"), storage_class(), claim("c"), early, LATE)
    assert (placed(result), evicted(result)) == ({"peer": "a", "late": "a", "early": "b"}, {})


def test_a_displaced_preemptor_hands_its_victims_on():
    result = plan(NODES[0], low("a1"), pod("early", cpu=2, priority=5), LATE)
    assert (evicted(result), list(waiting(result))) == ({"late": ["a1"]}, ["early"])
