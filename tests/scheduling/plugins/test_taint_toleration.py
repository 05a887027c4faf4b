from tests.builders import node, pod, verdicts
from tests.scheduling.cases import cases, scores, taint


@cases(
    "effect, toleration, fits",
    {
        "NoSchedule bars": ("NoSchedule", None, False),
        "NoExecute bars": ("NoExecute", None, False),
        "PreferNoSchedule does not bar": ("PreferNoSchedule", None, True),
        "an equal value tolerates every effect": ("NoExecute", {"key": "team", "value": "a"}, True),
        "another value does not": ("NoSchedule", {"key": "team", "value": "b"}, False),
        "another effect does not": ("NoSchedule", {"key": "team", "value": "a", "effect": "NoExecute"}, False),
        "Exists tolerates any value": ("NoSchedule", {"key": "team", "operator": "Exists"}, True),
        "Exists without a key tolerates all": ("NoSchedule", {"operator": "Exists"}, True),
    },
)
def test_tolerations(effect, toleration, fits):
    tainted = node("n", taints=[taint("team", effect, "a")])
    assert verdicts(tainted, pod("p", tolerations=[toleration] if toleration else [])) == {
        "n": [] if fits else ["taint"]
    }


@cases(
    "tolerations, codes",
    {
        "it bars": ([], ["node-unschedulable"]),
        "it can be tolerated": ([{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}], []),
    },
)
def test_a_cordon(tolerations, codes):
    assert verdicts(node("n", unschedulable=True), pod("p", tolerations=tolerations)) == {"n": codes}


@cases(
    "tolerations, expected",
    {
        "each untolerated taint costs": ([], {"n0": 300, "n1": 150, "n2": 0}),
        "a tolerated taint is free": ([{"key": "t0", "operator": "Exists"}], {"n0": 300, "n1": 300, "n2": 0}),
    },
)
def test_score(tolerations, expected):
    nodes = [node(f"n{n}", taints=[taint(f"t{t}", "PreferNoSchedule") for t in range(n)]) for n in range(3)]
    assert scores("TaintToleration", nodes, pod("p", tolerations=tolerations)) == expected
