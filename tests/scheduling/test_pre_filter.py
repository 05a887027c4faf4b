from tests.builders import claim, node, node_group, plan, pod, storage_class, verdicts
from tests.scheduling.cases import cases, waiting


@cases(
    "spec, code",
    {
        "a gate": ({"schedulingGates": [{"name": "example.org/quota"}]}, "scheduling-gated"),
        "a DRA claim": (
            {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
            "resource-claims-not-evaluated",
        ),
        "a missing claim": ({"claims": ["c"]}, "claim-missing"),
    },
)
def test_a_held_pod_neither_preempts_nor_buys(spec, code):
    group = node_group("g", {"allocatable": {"cpu": 8, "memory": "8Gi"}})
    result = plan(node("n", 1), pod("low", on="n", cpu=1), group, pod("p", priority=9, **spec))
    assert (waiting(result), result["preemptions"], result["scaleUp"]) == ({"p": [code]}, [], [])


def test_an_ephemeral_claim_must_be_the_pods_own():
    volumes = [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim("x")["spec"]}}}]
    asking = pod("p", meta={"uid": "1"}, volumes=volumes)
    assert verdicts(node("n"), storage_class(), claim("p-v"), asking) == {"n": ["claim-not-owned"]}
