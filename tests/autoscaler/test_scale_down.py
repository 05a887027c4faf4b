from berth.cluster.scheduler_config import Scoring
from tests import builders as make
from tests.builders import HOSTNAME, bound, budget, claim, csi_node, node, node_group, owner, pod, storage_class
from tests.scheduling.cases import apart, cases, taint, term

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCRATCH = [{"name": "tmp", "emptyDir": {}}]
START = "2026-01-01T00:00:00Z"


def member(name, limit=5, pool="g", notes=None, **fields):
    return [node(name, 4, labels={"pool": pool}, meta={"annotations": notes or {}}, **fields), csi_node(name, limit)]


def replica(name, on, notes=None, **fields):
    meta = owner("ReplicaSet", "web") | {"annotations": notes or {}, "creationTimestamp": START}
    return pod(name, on, {"app": "web"}, meta, **fields)


def disks(on, count, **volume):
    return [[replica(f"{on}{n}", on, claims=[f"{on}{n}"]), bound(f"{on}{n}", **volume)] for n in range(count)]


def plan(*objects, below=1, **options):
    return make.plan(*objects, shrink_below=below, **options)


def going(result):
    return [entry["node"] for entry in result["scaleDown"]]


def kept(result, name):
    return [reason["code"] for entry in result["kept"] if entry["node"] == name for reason in entry["reasons"]]


SPARE = [node_group("g"), node("spare"), csi_node("spare")]


@cases(
    "objects",
    {
        "an empty node": [],
        "pods that fit elsewhere": [replica("p", "a"), disks("a", 2)],
        "a DaemonSet's pod": [make.workload("DaemonSet", "agent")],
        "memory-backed scratch": replica("p", "a", volumes=[{"name": "tmp", "emptyDir": {"medium": "Memory"}}]),
        "scratch that may be lost": replica("p", "a", {f"{SAFE}-local-volumes": "x, tmp"}, volumes=SCRATCH),
        "a bare pod that may be lost": pod("p", "a", meta={"annotations": {SAFE: "true"}}, volumes=SCRATCH),
        "a finished bare pod": pod("p", "a", status={"phase": "Succeeded"}),
        "a protection that has run out": replica(
            "p", "a", {"karpenter.sh/do-not-disrupt": "30m"}, status={"startTime": "2025-12-31T23:00:00Z"}
        ),
        "a budget that allows one at a time": [
            replica("p", "a"),
            replica("q", "a"),
            budget("b", {"app": "web"}, minAvailable=1),
        ],
        "two pods on one disk": [bound("c"), replica("p", "a", claims=["c"]), replica("q", "a", claims=["c"])],
    },
)
def test_these_do_not_keep_a_node(objects):
    assert going(plan(SPARE, member("a"), objects)) == ["a"]


@cases(
    "objects, code",
    {
        "minSize": ([member("a"), node_group("g", minSize=1)], "group-at-min-size"),
        "a budget": (
            [member("a"), replica("p", "a"), budget("b", {"app": "web"}, minAvailable=1)],
            "budget-allows-nothing",
        ),
        "safe-to-evict": ([member("a"), replica("p", "a", {SAFE: "false"})], "do-not-disrupt"),
        "do-not-disrupt": ([member("a"), replica("p", "a", {"karpenter.sh/do-not-disrupt": "true"})], "do-not-disrupt"),
        "do-not-evict": ([member("a"), replica("p", "a", {"karpenter.sh/do-not-evict": "true"})], "do-not-disrupt"),
        "a protection that still runs": (
            [member("a"), replica("p", "a", {"karpenter.sh/do-not-disrupt": "30m"}, status={"startTime": START})],
            "do-not-disrupt",
        ),
        "the node's annotation": (
            member("a", notes={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}),
            "do-not-disrupt",
        ),
        "emptyDir": ([member("a"), replica("p", "a", volumes=SCRATCH)], "local-storage"),
        "hostPath": (
            [member("a"), replica("p", "a", volumes=[{"name": "d", "hostPath": {"path": "/d"}}])],
            "local-storage",
        ),
        "a local volume that no pod uses now": (
            [member("a"), bound("c", driver=None, nodeAffinity={"required": make.in_values(HOSTNAME, "a")})],
            "local-volume",
        ),
        "a bare pod": ([member("a"), pod("p", "a")], "bare-pod"),
        "a claim that selects it": (
            [
                member("a"),
                storage_class(),
                claim("c", meta={"annotations": {"volume.kubernetes.io/selected-node": "a"}}),
            ],
            "claim-selects-node",
        ),
        "an upgrade of its group": (
            [member("a"), member("b", taints=[taint("berth.dev/upgrade-pending", "PreferNoSchedule")])],
            "in-upgrade",
        ),
        "a cordon": (member("a", unschedulable=True), "node-cordoned"),
        "a driver that has yet to report": ([node("a", labels={"pool": "g"}), member("b")], "node-booting"),
        "a pod that is to go there": ([member("a"), replica("p", None, nodeSelector={"pool": "g"})], "node-needed"),
        "too few slots elsewhere": ([member("a"), csi_node("spare", 2), disks("a", 3)], "no-room"),
        "a disk's zone": ([member("a", zone="z"), disks("a", 1, zone="z")], "no-room"),
        "anti-affinity": (
            [member("a"), replica("p", "a", affinity=apart(term("web"))), replica("q", "spare")],
            "no-room",
        ),
    },
)
def test_these_keep_a_node(objects, code):
    result = plan(SPARE, objects)
    assert ("a" in going(result), kept(result, "a")) == (False, [code])


def test_nodes_go_only_if_their_pods_fit_all_together():
    result = plan(node_group("g"), [[member(name), disks(name, 2)] for name in "abcd"])
    assert going(result) == ["a", "b"]
    assert {target for entry in result["scaleDown"] for target in entry["moves"].values()} <= {"c", "d"}


def test_no_pod_is_moved_onto_a_node_that_is_only_promised():
    assert (
        going(
            plan(
                node_group("g"),
                node_group("h"),
                member("a"),
                replica("p", "a"),
                member("h1", pool="h", taints=[taint("node.kubernetes.io/not-ready")]),
            )
        )
        == []
    )


def test_the_dearer_node_goes_and_the_saving_is_shown():
    groups = [node_group("g", pricePerHour=1), node_group("h", pricePerHour=5)]
    result = plan(groups, member("a"), member("b", pool="h"), replica("p", "a", cpu=1), replica("q", "b", cpu=2))
    assert (going(result), result["savedCostPerHour"]) == (["b"], 5)


def test_a_node_stays_if_the_scheduler_would_strand_one_of_its_pods():
    others = [node("x", 3, "6Gi"), node("y", 10, "4Gi")]
    objects = [
        node_group("g"),
        others,
        member("a"),
        replica("p", "a", cpu=3, memory="1Gi"),
        replica("q", "a", cpu=1, memory="4Gi"),
    ]
    objects += [pod("fill", "x", cpu=0, memory="5Gi")]
    assert going(plan(objects, scoring=Scoring.PACK)) == ["a"]
    assert kept(plan(objects), "a") == ["no-room"]


def test_slots_count_toward_how_full_a_node_is():
    assert kept(plan(SPARE, member("a"), disks("a", 3), below=0.5), "a") == ["node-busy"]


def test_nothing_is_removed_unless_asked():
    assert make.plan(SPARE, member("a"))["scaleDown"] == []
