from berth.cluster.scheduler_config import Scoring
from tests.builders import ZONE, node, plan, pod
from tests.scheduling.cases import cases, near, placed, term


def born(day):
    return {"creationTimestamp": f"2026-01-0{day}T00:00:00Z"}


@cases(
    "first, second",
    {
        "priority beats age": (pod("z", priority=1, meta=born(2)), pod("a", meta=born(1))),
        "age beats name": (pod("z", meta=born(1)), pod("a", meta=born(2))),
        "a pod that exists beats one that does not yet": (pod("z", meta=born(1)), pod("a")),
        "name breaks a tie": (pod("a"), pod("z")),
    },
)
def test_who_gets_the_last_place(first, second):
    assert list(placed(plan(node("n", room={"pods": 1}), second, first))) == [first["metadata"]["name"]]


@cases("scoring, expected", {"spread": (Scoring.SPREAD, "abab"), "pack": (Scoring.PACK, "aaaa")})
def test_scoring(scoring, expected):
    pods = [pod(f"p{n}", cpu=1, memory="4Gi") for n in range(4)]
    assert "".join(placed(plan(node("b"), node("a"), pods, scoring=scoring)).values()) == expected


def test_a_pod_gets_another_turn_once_its_peer_is_placed():
    pods = [pod("a", affinity=near(term("db"))), pod("z", labels={"app": "db"}, nodeSelector={ZONE: "b"})]
    assert placed(plan(node("m"), node("n", zone="b"), pods)) == {"z": "n", "a": "n"}
