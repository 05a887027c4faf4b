from tests.builders import HOSTNAME, ZONE, fitting, manifest, node, pod
from tests.scheduling.cases import apart, cases, near, preferring, scores, term

NODES = [node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b"), node("bare")]
ALL = "a1 a2 b1 bare"
PEERS = [
    manifest("v1", "Namespace", "far", {"team": "x"}),
    pod("db", on="a1", labels={"app": "db", "rev": "1"}),
    pod("far/db", on="b1", labels={"app": "db"}),
    pod("cache", on="a1", labels={"app": "cache"}),
]


@cases(
    "affinity, expected",
    {
        "on a peer's host": (near(term("db")), "a1"),
        "in a peer's zone": (near(term("db", ZONE)), "a1 a2"),
        "no peer exists": (near(term("queue")), ""),
        "the first of its kind needs only the label": (near(term("web", ZONE)), "a1 a2 b1"),
        "one peer must match all terms": (near(term("db"), term("cache")), ""),
        "a listed namespace replaces its own": (near(term("db", namespaces=["far"])), "b1"),
        "a namespace selector": (near(term("db", namespaceSelector={"matchLabels": {"team": "x"}})), "b1"),
        "an empty namespace selector takes all": (near(term("db", namespaceSelector={})), "a1 b1"),
        "off a peer's host": (apart(term("db")), "a2 b1 bare"),
        "out of a peer's zone, or in none": (apart(term("db", ZONE)), "b1 bare"),
        "matchLabelKeys spares other revisions": (apart(term("db", matchLabelKeys=["rev"])), ALL),
        "mismatchLabelKeys picks other revisions": (apart(term("db", mismatchLabelKeys=["rev"])), "a2 b1 bare"),
        "no selector selects nothing": (apart({"topologyKey": HOSTNAME}), ALL),
    },
)
def test_the_pods_own_terms(affinity, expected):
    asking = pod("p", labels={"app": "web", "rev": "2"}, affinity=affinity)
    assert fitting(NODES, PEERS, asking) == set(expected.split())


@cases(
    "name, affinity, expected",
    {
        "anti-affinity keeps the pod out": ("other", apart(term("web", ZONE)), "b1 bare"),
        "it stops at its own namespace": ("far/other", apart(term("web", ZONE)), ALL),
        "it can reach across namespaces": ("far/other", apart(term("web", namespaceSelector={})), "a2 b1 bare"),
        "affinity does not bind the pod": ("other", near(term("web")), ALL),
    },
)
def test_another_pods_terms(name, affinity, expected):
    other = pod(name, on="a1", affinity=affinity)
    assert fitting(NODES, other, pod("p", labels={"app": "web"})) == set(expected.split())


@cases(
    "own, theirs, expected",
    {
        "its own attraction": (preferring("podAffinity", 5, term("db", ZONE)), {}, [200, 200, 0, 0]),
        "its own aversion": (preferring("podAntiAffinity", 5, term("db")), {}, [0, 200, 200, 200]),
        "another's aversion": ({}, preferring("podAntiAffinity", 5, term("web")), [0, 200, 200, 200]),
        "another's requirement weighs 1": (
            preferring("podAffinity", 3, term("db", ZONE)),
            near(term("web")),
            [200, 150, 0, 0],
        ),
    },
)
def test_score(own, theirs, expected):
    pods = [pod("db", on="a1", labels={"app": "db"}, affinity=theirs), pod("p", labels={"app": "web"}, affinity=own)]
    assert scores("InterPodAffinity", NODES, pods) == dict(zip(ALL.split(), expected, strict=True))
