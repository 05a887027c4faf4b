from tests.builders import fitting, manifest, node, pod, verdicts
from tests.scheduling.cases import cases, scores, spread, taint

WEB = {"app": "web"}
NODES = [node(zone, zone=zone, labels={"tier": "old" if zone == "c" else "new"}) for zone in "abc"]
NEW_ONLY = {"nodeSelector": {"tier": "new"}}


def peers(nodes, prefix="", **fields):
    return [pod(f"{prefix}w{n}", on=on, labels=WEB | {"rev": "1"}, **fields) for n, on in enumerate(nodes)]


@cases(
    "others, constraint, spec, expected",
    {
        "only the emptiest zone": (peers("ab"), {}, {}, "c"),
        "level zones are all open": (peers("abc"), {}, {}, "abc"),
        "a wider skew": (peers("aab"), {"maxSkew": 2}, {}, "bc"),
        "a pod that does not select itself adds nothing": (peers("aab"), {}, {"labels": {}}, "bc"),
        "too few domains make the minimum 0": (peers("abc"), {"minDomains": 4}, {}, ""),
        "enough domains": (peers("abc"), {"minDomains": 3}, {}, "abc"),
        "zones outside its selector do not count": (peers("ab"), {}, NEW_ONLY, "ab"),
        "unless the affinity policy is Ignore": (peers("ab"), {"nodeAffinityPolicy": "Ignore"}, NEW_ONLY, ""),
        "matchLabelKeys counts its own revision": (peers("ab"), {"matchLabelKeys": ["rev"]}, {}, "abc"),
        "other namespaces do not count": (peers("ab", "far/"), {}, {}, "abc"),
        "terminating pods do not count": (
            peers("ab", meta={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
            {},
            {},
            "abc",
        ),
        "ScheduleAnyway bars nothing": (peers("ab"), {"whenUnsatisfiable": "ScheduleAnyway"}, {}, "abc"),
    },
)
def test_filter(others, constraint, spec, expected):
    spec = {"labels": WEB | {"rev": "2"}, "topologySpreadConstraints": spread("web", **constraint)} | spec
    assert fitting(NODES, others, pod("p", **spec)) == set(expected)


@cases(
    "constraint, expected",
    {"counts by default": ({}, ""), "is left out by Honor": ({"nodeTaintsPolicy": "Honor"}, "ab")},
)
def test_a_tainted_zone(constraint, expected):
    asking = pod("p", labels=WEB, topologySpreadConstraints=spread("web", **constraint))
    assert fitting(NODES[:2], node("c", zone="c", taints=[taint("x")]), peers("ab"), asking) == set(expected)


def test_a_node_without_the_label_is_barred_and_is_no_domain():
    asking = pod("p", labels=WEB, topologySpreadConstraints=spread("web"))
    assert verdicts(NODES[0], node("bare"), peers("a"), asking) == {"a": [], "bare": ["topology-label-missing"]}


def test_a_soft_constraint_favours_the_emptiest_zone():
    # A peer weighs ln(3 + 2), so 2, 1 and 0 peers round to 3, 2 and 0.
    asking = pod("p", labels=WEB, topologySpreadConstraints=spread("web", whenUnsatisfiable="ScheduleAnyway"))
    assert scores("PodTopologySpread", NODES, node("bare"), peers("aab"), asking) == {
        "a": 0,
        "b": 66,
        "c": 200,
        "bare": 0,
    }


def test_pods_behind_a_service_are_spread_by_default():
    # A peer weighs 2 ln 5 over hosts and zones, and the skews add 2 + 4: 12, 9 and 6.
    service = manifest("v1", "Service", "web", spec={"selector": WEB})
    assert scores("PodTopologySpread", NODES, service, peers("aab"), pod("p", labels=WEB)) == {
        "a": 100,
        "b": 150,
        "c": 200,
    }
