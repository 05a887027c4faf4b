import random

from tests.builders import fitting, node, node_group, plan, pod, verdicts
from tests.scheduling.cases import cases, near, placed, term, waiting


def nominee(priority=5, on="n", **spec):
    return pod("nominee", cpu=2, priority=priority, status={"nominatedNodeName": on}, **spec)


@cases(
    "priority, codes",
    {
        "is kept from a lower pod": (4, ["insufficient-resource"]),
        "is kept from an equal pod": (5, ["insufficient-resource"]),
        "is open to a higher pod": (6, []),
    },
)
def test_a_nominees_room(priority, codes):
    assert verdicts(node("n", 2), nominee(), pod("p", priority=priority)) == {"n": codes}


def test_the_nominated_node_beats_a_better_one():
    assert placed(plan(node("big", 64), node("n", 2), nominee())) == {"nominee": "n"}


def test_a_nominated_node_that_is_gone_is_ignored():
    assert placed(plan(node("n"), nominee(on="gone"))) == {"nominee": "n"}


def test_a_nominee_is_no_peer_yet():
    assert fitting(node("n"), nominee(labels={"app": "db"}), pod("p", affinity=near(term("db")))) == set()


def test_a_nominee_whose_victims_are_leaving_neither_preempts_again_nor_buys():
    preempted = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}
    victim = pod("victim", on="n", cpu=2, meta={"deletionTimestamp": "2026-01-01T00:00:00Z"}, status=preempted)
    group = node_group("g", {"allocatable": {"cpu": 8, "memory": "8Gi"}})
    result = plan(node("n", 2), node("m", 2), victim, pod("low", on="m", cpu=2), nominee(), group)
    assert waiting(result) == {"nominee": ["insufficient-resource", "awaiting-preemption"]}
    assert (result["pending"][0]["expectedNode"], result["preemptions"], result["scaleUp"]) == ("n", [], [])


def test_the_arithmetic_for_nominees_agrees_with_putting_them_on_their_nodes():
    """A host port makes the engine try each nominee in place, and changes nothing else."""
    chance, names = random.Random(1), [f"n{number}" for number in range(30)]
    nodes, nominees = [node(name, 4) for name in names], []
    for number in range(60):
        asks = {"cpu": chance.randint(0, 3), "memory": f"{chance.randint(0, 20)}Gi", "priority": chance.randint(0, 2)}
        nominees.append(pod(f"nominee-{number}", status={"nominatedNodeName": chance.choice(names)}, **asks))
    plain, with_port = (pod("p", cpu=1, memory="9Gi", priority=1) for _ in range(2))
    with_port["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    found = verdicts(nodes, nominees, plain)
    assert found == verdicts(nodes, nominees, with_port)
    assert 5 < sum(map(bool, found.values())) < 25
