from tests.builders import ZONE, bound, csi_node, node, pod, verdicts
from tests.scheduling.cases import cases

BETA = "failure-domain.beta.kubernetes.io/zone"


@cases(
    "on_volume, on_node, fits",
    {
        "the same zone": ({ZONE: "a"}, {ZONE: "a"}, True),
        "another zone": ({ZONE: "a"}, {ZONE: "b"}, False),
        "one of several zones": ({ZONE: "a__b"}, {ZONE: "b"}, True),
        "a node with no location": ({ZONE: "a"}, {}, True),
        "a node with only a region": ({ZONE: "a"}, {"topology.kubernetes.io/region": "r"}, False),
        "a beta key falls back to the current one": ({BETA: "a"}, {ZONE: "a"}, True),
        "the current key does not fall back": ({ZONE: "a"}, {BETA: "a"}, False),
    },
)
def test_labels(on_volume, on_node, fits):
    objects = [node("n", labels=on_node), csi_node("n"), bound("c", labels=on_volume), pod("p", claims=["c"])]
    assert verdicts(objects) == {"n": [] if fits else ["volume-zone"]}
