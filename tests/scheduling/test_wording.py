"""Messages as in kube-scheduler's FailedScheduling events."""

from tests.builders import ZONE, bound, claim, container, csi_node, node, plan, pod, storage_class
from tests.scheduling.cases import apart, cases, near, spread, taint, term

WEB = {"app": "web"}
PORT = [container() | {"ports": [{"containerPort": 80, "hostPort": 80}]}]
CLAIMS = {"claims": ["c"]}
PEER = pod("other", on="n", labels=WEB)


@cases(
    "others, spec, message",
    {
        "cpu": ([], {"cpu": 9}, "1 Insufficient cpu"),
        "pods": (node("n", room={"pods": 0}), {}, "1 Too many pods"),
        "cordon": (node("n", unschedulable=True), {}, "1 node(s) were unschedulable"),
        "taint": (node("n", taints=[taint("team", value="a")]), {}, "1 node(s) had untolerated taint(s)"),
        "selector": ([], {"nodeSelector": {"a": "b"}}, "1 node(s) didn't match Pod's node affinity/selector"),
        "port": (
            pod("other", on="n", containers=PORT),
            {"containers": PORT},
            "1 node(s) didn't have free ports for the requested pod ports",
        ),
        "affinity": ([], {"affinity": near(term("db"))}, "1 node(s) didn't match pod affinity rules"),
        "anti-affinity": (PEER, {"affinity": apart(term("web"))}, "1 node(s) didn't match pod anti-affinity rules"),
        "another's anti-affinity": (
            pod("other", on="n", affinity=apart(term("web"))),
            {},
            "1 node(s) didn't satisfy existing pods anti-affinity rules",
        ),
        "spread": (
            PEER,
            {"topologySpreadConstraints": spread("web", minDomains=2)},
            "1 node(s) didn't match pod topology spread constraints",
        ),
        "spread label": (
            [],
            {"topologySpreadConstraints": spread("web", "rack")},
            "1 node(s) didn't match pod topology spread constraints (missing required label)",
        ),
        "slots": ([csi_node("n", 0), bound("c")], CLAIMS, "1 node(s) exceed max volume count"),
        "volume affinity": (bound("c", zone="b"), CLAIMS, "1 node(s) didn't match PersistentVolume's node affinity"),
        "volume zone": (bound("c", labels={ZONE: "b"}), CLAIMS, "1 node(s) had no available volume zone"),
        "no volume": (
            [storage_class(provisioner="kubernetes.io/no-provisioner"), claim("c")],
            CLAIMS,
            "1 node(s) didn't find available persistent volumes to bind",
        ),
        "no claim": ([], CLAIMS, 'persistentvolumeclaim "c" not found'),
        "immediate claim": (claim("c"), CLAIMS, "pod has unbound immediate PersistentVolumeClaims"),
    },
)
def test_one_node(others, spec, message):
    (entry,) = plan(node("n", zone="a"), csi_node("n"), others, pod("p", labels=WEB, **spec))["pending"]
    assert entry["message"] == f"0/1 nodes are available: {message}."


def test_a_node_counts_under_its_first_filter_and_the_parts_are_sorted_as_text():
    nodes = [node("cordoned", 1, unschedulable=True), node("tiny", 1, "1Gi"), node("small", 1)]
    (entry,) = plan(nodes, pod("p", cpu=2, memory="2Gi"))["pending"]
    parts = "1 Insufficient memory, 1 node(s) were unschedulable, 2 Insufficient cpu"
    assert entry["message"] == f"0/3 nodes are available: {parts}."


def test_no_nodes():
    assert plan(pod("p"))["pending"][0]["message"] == "no nodes available to schedule pods"


def test_the_taint_that_the_wording_leaves_out_is_given_as_a_detail():
    (reason,) = plan(node("n", taints=[taint("team", value="a")]), pod("p"))["pending"][0]["reasons"]
    assert reason["detail"] == "team=a:NoSchedule"


def test_a_node_that_two_claims_rule_out_in_the_same_words_counts_once():
    stale = claim("a", meta={"annotations": {"volume.kubernetes.io/selected-node": "gone"}})
    scene = [node("n"), storage_class(provisioner="kubernetes.io/no-provisioner"), stale, claim("b")]
    message = plan(scene, pod("p", claims=["a", "b"]))["pending"][0]["message"]
    assert message == "0/1 nodes are available: 1 node(s) didn't find available persistent volumes to bind."
