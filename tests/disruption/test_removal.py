"""What happens if a node goes, as scale-down, upgrades and the simulation under both of them see it."""

from datetime import datetime

import pytest

from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import EvictionPolicy, Fate
from berth.disruption.simulate import Destinations, simulate_removal
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from tests import builders as make
from tests.scheduling.cases import cases, taint
from tests.upgrade.scenes import CRASHING, app, blocked, nodes, outcome, steps

START = "2026-01-01T00:00:00Z"
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
ONE = {"maxUnavailable": 1}
OLD, NEW = {"pool": "old"}, {"pool": "new"}
PAIR = [
    make.node("a", labels=OLD, meta={"creationTimestamp": START}),
    make.node("b"),
    make.node_group("old", maxSize=1),
]
PAIR += [make.csi_node("a"), make.csi_node("b")]
HOST_PATH = [{"name": "d", "hostPath": {"path": "/data"}}]
ON_A = {"driver": None, "nodeAffinity": {"required": make.in_values(make.HOSTNAME, "a")}}


def annotated(notes, **fields):
    owner, pods, _ = app("web", "a", **fields)
    pods[0]["metadata"]["annotations"] = notes
    return [owner, pods]


def naming_a():
    owner, pods, _ = app("web", "a")
    owner["spec"]["template"]["spec"]["nodeName"] = "a"
    return [owner, pods]


def kept(*manifests):
    plan = make.plan(*manifests, shrink_below=1)
    return {entry["node"]: [reason["code"] for reason in entry["reasons"]] for entry in plan["kept"]}


def upgrade_of_a(*manifests, **options):
    result = outcome(*manifests, only=frozenset("a"), start=datetime.fromisoformat(START), **options)
    assert bool(result["steps"]) != bool(result["blocked"])
    return blocked(result).get("a", [])


def removal_of_a(*manifests, fate=Fate.DELETED):
    cluster = make.cluster_of(*manifests)
    return simulate_removal(Destinations(cluster, cluster.nodes.named()), {"a": fate})


@cases(
    "objects, in_place, replaced, scale_down",
    {
        "a local volume that no pod uses": (make.bound("c", **ON_A), [], ["local-volume"], ["local-volume"]),
        "a local volume under its driver's own label": (
            [
                make.node("a", labels=OLD | {"disk-host": "7f3"}),
                make.bound("c", driver=None, nodeAffinity={"required": make.in_values("disk-host", "7f3")}),
            ],
            [],
            ["local-volume"],
            ["local-volume"],
        ),
        **{
            f"a local volume under the key {key}": (
                [
                    make.node("a", labels=OLD | {key: "a"}),
                    make.bound("c", driver=None, nodeAffinity={"required": make.in_values(key, "a")}),
                ],
                [],
                *[["local-volume"]] * 2,
            )
            for key in ("ozone.example.com/node", make.ZONE)
        },
        "a zone that has the node's name": (make.bound("c", zone="a"), [], [], []),
        "a hostPath": (app("web", "a", volumes=HOST_PATH), [], ["local-storage"], ["local-storage"]),
        "a hostPath that may be lost": (annotated({f"{SAFE}-local-volumes": "d"}, volumes=HOST_PATH), [], [], []),
        "a bare pod that may be lost": (make.pod("p", "a", meta={"annotations": {SAFE: "true"}}), [], [], []),
        "a template that names the node": (naming_a(), [], ["names-its-node"], ["pod-names-node"]),
        "do-not-evict": (annotated({"karpenter.sh/do-not-evict": "true"}), *[["do-not-disrupt"]] * 3),
        "on-completion": (annotated({SAFE: "on-completion"}), *[["do-not-disrupt"]] * 3),
        "a duration that still runs": (
            annotated({"karpenter.sh/do-not-disrupt": "4h"}, status={"startTime": START}),
            *[["do-not-disrupt"]] * 3,
        ),
        "a duration that has run out": (
            annotated({"karpenter.sh/do-not-disrupt": "4h"}, status={"startTime": "2025-01-01T00:00:00Z"}),
            *[[]] * 3,
        ),
        "one disk for two pods, and a budget of one": (
            [make.bound("c"), app("web", "a", "a", claims=["c"], budget=ONE)],
            *[["pinned-past-budget"]] * 3,
        ),
        "one disk for two pods, and a budget of two": (
            [make.bound("c"), app("web", "a", "a", claims=["c"], budget={"maxUnavailable": 2})],
            *[[]] * 3,
        ),
        "a pod that cannot be evaluated": (
            app("web", "a", resourceClaims=[{"name": "gpu"}]),
            *[["cannot-evaluate"]] * 3,
        ),
        **{
            f"the only other node is {state}": ([other, app("web", "a", "a")], *[["no-room"]] * 3)
            for state, other in {
                "cordoned": make.node("b", unschedulable=True),
                "not ready": make.node("b", status={"conditions": [{"type": "Ready", "status": "False"}]}),
                "being deleted": make.node("b", meta={"deletionTimestamp": START}),
                "being removed by cluster-autoscaler": make.node("b", taints=[taint("ToBeDeletedByClusterAutoscaler")]),
            }.items()
        },
    },
)
def test_what_blocks_a_node(objects, in_place, replaced, scale_down):
    scene, caps = [PAIR, objects], {"cap": 2, "total": 2}
    assert upgrade_of_a(scene, **caps) == in_place
    assert upgrade_of_a(scene, replace=True, **caps) == replaced
    assert kept(scene).get("a", []) == scale_down


@pytest.mark.parametrize("how", [{"replace": True}, {"retire": True}, {"surge": 1}])
def test_only_force_deletes_a_node_that_holds_data(how):
    assert upgrade_of_a(PAIR, make.bound("c", **ON_A), **how) == ["local-volume"]
    assert upgrade_of_a(PAIR, make.bound("c", **ON_A), rules={"force": True}, **how) == []


def test_a_pod_whose_template_names_its_node_never_moves_to_another():
    assert {move["to"] for move in outcome(PAIR, naming_a(), only=frozenset("a"))["evictions"]} == {"a"}


def test_an_ephemeral_volume_is_made_anew_wherever_its_pod_goes():
    template = {"volumeClaimTemplate": {"spec": make.claim("x")["spec"]}}
    claim, volume = make.bound("web-0-tmp", **ON_A)
    claim["metadata"] |= make.owner("Pod", "web-0", "v1")
    scene = [
        PAIR,
        make.storage_class(),
        claim,
        volume,
        app("web", "a", volumes=[{"name": "tmp", "ephemeral": template}]),
    ]
    assert (removal_of_a(scene).moves, kept(scene), upgrade_of_a(scene, replace=True)) == (
        {"default/web-0": "b"},
        {},
        [],
    )


def test_a_pod_follows_the_peer_that_it_must_be_beside():
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": make.HOSTNAME}
    followers = app("cache", "a", "a", cpu=1, affinity={"podAffinity": {make.REQUIRED: [term]}})
    removal = removal_of_a(PAIR, app("web", "a"), followers)
    assert (set(removal.moves.values()), len(removal.moves), removal.pinned, removal.together) == ({"b"}, 3, [], [])


@pytest.mark.parametrize(("policy", "codes"), [("Honor", []), ("Ignore", ["no-room"])])
def test_spread_sees_the_node_as_cordoned(policy, codes):
    constraint = {"maxSkew": 1, "topologyKey": make.HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    constraint |= {"labelSelector": {"matchLabels": {"app": "web"}}, "nodeTaintsPolicy": policy}
    scene = [PAIR, app("web", "a", "b", topologySpreadConstraints=[constraint])]
    assert (kept(scene).get("a", []), upgrade_of_a(scene, retire=True)) == (codes, codes)


@cases(
    "leaving",
    {
        "being deleted": make.node("gone", meta={"deletionTimestamp": START}),
        "drained by Karpenter": make.node("gone", taints=[taint("karpenter.sh/disrupted")]),
        "drained by an upgrade": make.node(
            "gone",
            unschedulable=True,
            meta={"annotations": {"berth.dev/held-by": "upgrade/june", "berth.dev/shielded": ""}},
        ),
    },
)
def test_the_pods_of_a_node_that_is_leaving_keep_their_room(leaving):
    scene = [PAIR, app("web", "a", cpu=5), app("api", "gone", cpu=5)]
    assert kept(scene, make.node("gone")) == {}
    assert (list(kept(scene, leaving)), upgrade_of_a(scene, leaving, cap=3)) == (["a"], ["no-room"])


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_an_evicted_pod_keeps_its_room_until_its_replacement_binds(kind):
    scene = [nodes("a", "b", "c", cpu=4), app("x", "a", kind=kind, cpu=3), app("y", "b", kind=kind, cpu=3)]
    result = outcome(scene, cap=2, only=frozenset("ab"))
    assert steps(result) == {"a": (0, 30, 330), "b": (330, 360, 660)}


def test_a_simulation_leaves_no_trace_and_a_cached_verdict_follows_the_cluster():
    cluster = make.cluster_of(PAIR, app("web", "a"))
    simulator, before = DrainSimulator(cluster, EvictionPolicy(), datetime.fromisoformat(START)), dict(cluster.all(Pod))
    with cluster.what_if(), simulator.reserve().trial("a", Fate.DELETED) as (trial, removal):
        trial.keep()
    assert (removal.moves, cluster.all(Pod), simulator.policy_blockers("a", Fate.DELETED)) == (
        {"default/web-0": "b"},
        before,
        [],
    )
    for found in make.typed(make.pod("late", "a"), make.bound("c", **ON_A)):
        cluster.upsert(found)
        simulator.notice(None, found)
    assert [each.code for each in simulator.policy_blockers("a", Fate.DELETED)] == ["bare-pod", "local-volume"]


@cases(
    "marks, expected",
    {
        "left on a node that was uncordoned": ({"meta": {"annotations": {"berth.dev/held-by": "upgrade/june"}}}, {}),
        "left, with its shields, by a run that was killed": (
            {
                "meta": {
                    "annotations": {
                        "berth.dev/held-by": "upgrade/june",
                        "berth.dev/shielded": "karpenter.sh/do-not-disrupt",
                        "karpenter.sh/do-not-disrupt": "true",
                    }
                }
            },
            {},
        ),
        "left by a finished drain": (
            {"meta": {"annotations": {"berth.dev/held-by": "upgrade/june"}}, "unschedulable": True},
            {"a": ["node-cordoned"]},
        ),
    },
)
def test_a_stale_owner_does_not_freeze_its_group(marks, expected):
    assert kept(make.node_group("old"), make.node("a", labels=OLD, **marks), nodes("b", "c", labels=OLD)) == expected


def test_scale_down_keeps_the_nodes_that_an_upgrade_may_drain_into():
    outdated = nodes("a", labels=OLD, taints=[taint("berth.dev/upgrade-pending", "PreferNoSchedule")])
    others = [nodes("b", "c", labels=NEW), make.node("gpu", labels=NEW, taints=[taint("gpu")]), make.node_group("new")]
    assert kept(outdated, others, app("web", "a")) == {"b": ["in-upgrade"], "c": ["in-upgrade"]}


def test_a_group_s_node_that_another_autoscaler_is_removing_keeps_room_for_its_pods():
    leaving = make.node("leaving", labels=OLD, taints=[taint("karpenter.sh/disrupted")])
    scene = [make.node_group("old"), leaving, nodes("b", "c", labels=OLD), app("big", "leaving", cpu=4)]
    assert set(kept(scene, app("web", "b", "c", cpu=3))) == {"leaving", "b", "c"}


def test_a_budget_is_counted_before_any_of_its_pods_is_moved_in_a_simulation():
    owner, pods, limit = app("web", "gone", "gone", "a", budget={"minAvailable": 2})
    pods[2]["status"] |= CRASHING
    assert upgrade_of_a(PAIR, make.node("gone", meta={"deletionTimestamp": START}), owner, pods, limit, cap=2) == []


def test_a_simulator_forgets_a_node_that_is_deleted():
    cluster = make.cluster_of(nodes("a"))
    simulator, node = DrainSimulator(cluster, EvictionPolicy(), datetime.fromisoformat(START)), cluster.get(Node, "a")
    simulator.read_before_moving({"a"})
    cluster.delete(Node, "a")
    simulator.notice(node, None)
    assert (simulator._to_evict, simulator._read) == ({}, set())
