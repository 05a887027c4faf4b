"""The autoscaler's replacement of a node with a cheaper one, as a few synchronous steps each."""

from msgspec.structs import replace

from berth.kube.objects import cluster_api
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import REPLACING
from tests import builders as make
from tests.autoscaler.scene import HELD, NEW, Scene, increased, removed, replica, unschedulable
from tests.builders import csi_node, node, node_group
from tests.nodegroups.machines import CAPACITY, ROOM, SLOTS, deployment, machine, member, sizes
from tests.scheduling.cases import cases

OLD = {"creationTimestamp": "2025-01-01T00:00:00Z"}


def small(replicas=0, notes=None):
    return deployment("small", replicas, sizes() | ROOM | SLOTS | {f"{CAPACITY}cpu": "2"} | (notes or {}))


def scene_with(*objects, **settings):
    """Node a costs 4, and its pod would fit on a node that costs 2."""
    groups = [deployment(replicas=1), small(), node_group("g", pricePerHour=4), node_group("small", pricePerHour=2)]
    pod = [make.storage_class(), make.bound("data"), replica("web", "a", cpu=1, claims=["data"])]
    scene = Scene(groups, member("a", meta=OLD), pod, **{"replaces": True} | settings)
    scene.put(objects)
    return scene


def annotate(scene, name, record):
    found = scene.cluster.get(Node, name)
    annotations = {key: value for key, value in (found.metadata.annotations | {REPLACING: record}).items() if value}
    scene.cluster.upsert(replace(found, metadata=replace(found.metadata, annotations=annotations)))


def requested(*objects):
    """The scene at 600 s, with the node annotated and its replacement requested."""
    scene = scene_with(*objects)
    scene.at(0)
    annotate(scene, "a", scene.at(600).start_replacement.record)
    scene.put(small(1), machine("b", "small"))
    return scene


def arrive(scene, drivers=None):
    scene.put(node("b", 2, "16Gi", meta=NEW), machine("b", "small", "b"), csi_node("b", 5, drivers=drivers))


def cordoned(orders):
    return [each.name for each in orders.cordon]


def ended(orders):
    return {each.node.name: each.why for each in orders.end_replacement}


def test_a_node_is_replaced_only_once_that_has_been_possible_for_the_unneeded_time():
    scene = scene_with()
    assert [scene.at(seconds).start_replacement for seconds in (0, 60, 599)] == [None] * 3
    start = scene.at(659).start_replacement
    assert (start.node.name, start.increase.group.name, len(start.increase.nodes)) == ("a", "small", 1)
    assert start.increase.why == "To replace node a, for 2 an hour instead of 4."


@cases(
    "objects, settings",
    {
        "off by default": ([], {"replaces": False}),
        "too small a saving": (node_group("small", pricePerHour=3.7), {}),
        "no price for the new node": (node_group("small"), {}),
        "no price for the old node": (node_group("g"), {}),
        "a less preferred group": (node_group("small", pricePerHour=2, priority=-1), {}),
        "the new group is full": (node_group("small", pricePerHour=2, maxSize=0), {}),
        "the old group is at its minimum": (node_group("g", pricePerHour=4, minSize=1), {}),
        "the cluster is at its cap": ([], {"caps": {"nodes": 1}}),
        "another architecture": (small(notes={f"{CAPACITY}labels": "kubernetes.io/arch=arm64"}), {}),
        "another operating system": (small(notes={f"{CAPACITY}labels": "kubernetes.io/os=windows"}), {}),
        "a new node of unknown slots": (deployment("small", 0, sizes() | ROOM | {f"{CAPACITY}cpu": "2"}), {}),
        "too little CPU": (replica("more", "a", cpu=2), {}),
        "too few attach slots": (
            [small(notes={f"{CAPACITY}csi-driver": f"{make.EBS}=1"}), make.bound("x"), replica("x", "a", claims=["x"])],
            {},
        ),
        "a budget": (make.budget("web", {"app": "web"}, minAvailable=1), {}),
        "a bare pod": (make.pod("bare", "a"), {}),
        "another node is on its way": (small(1), {}),
        "drains are off": ([], {"most_drains": 0}),
    },
)
def test_what_keeps_a_node_from_being_replaced(objects, settings):
    scene = scene_with(objects, **settings)
    assert [scene.at(seconds).start_replacement for seconds in (0, 600, 700)] == [None] * 3


def test_the_old_node_drains_only_once_the_new_one_has_its_drivers_whenever_the_process_is_killed():
    scene = requested()
    for seconds, stage in enumerate((lambda: None, lambda: arrive(scene, drivers={})), 601):
        stage()
        scene.restart()
        orders = scene.at(seconds)
        assert (cordoned(orders), increased(orders), orders.start_replacement, ended(orders)) == ([], {}, None, {})
    arrive(scene)
    scene.restart()
    orders = scene.at(700)
    assert (cordoned(orders), orders.soft_taint) == (["a"], {"a": True})


def test_the_new_node_stays_though_it_is_empty_until_the_old_one_has_gone():
    scene = requested()
    arrive(scene)
    record = scene.cluster.get(Node, "a").metadata.annotations[REPLACING]
    scene.put(member("a", **HELD), replica("web", "a", cpu=1))
    annotate(scene, "a", record)
    assert [pod.name for pod in scene.at(700).evict] == ["web"]
    scene.cluster.delete(Pod, "default/web")
    assert scene.at(701).soft_taint == {"a": True}
    scene.put(replica("web-again", "b"))
    assert removed(scene.at(704)) == [(["a"], 0)]
    scene.cluster.delete(Pod, "default/web-again")
    scene.cluster.delete(Node, "a")
    scene.cluster.delete(cluster_api.Machine, "default/a")
    scene.put(deployment())
    assert scene.at(710).soft_taint == {"b": True}


def test_one_node_is_replaced_at_a_time():
    full = [replica(f"on-{name}", name, cpu="900m", memory="12Gi") for name in "ac"]
    scene = requested(deployment(replicas=2), member("c", meta=OLD), full)
    arrive(scene)
    scene.put(replica("filler", "b", memory="8Gi"))
    assert [scene.at(seconds).start_replacement for seconds in (601, 900, 1200)] == [None] * 3


def test_a_node_that_never_comes_is_given_up_and_the_old_one_is_left_alone():
    scene = requested()
    assert [ended(scene.at(seconds)) for seconds in (600, 1499)] == [{}, {}]
    orders = scene.at(1500)
    assert (list(ended(orders)), removed(orders), cordoned(orders)) == (["a"], [(["b"], 0)], [])
    annotate(scene, "a", None)
    scene.cluster.delete(cluster_api.Machine, "default/b")
    scene.put(small())
    assert [bool(scene.at(seconds).start_replacement) for seconds in (1900, 2600, 3300, 3900)] == [0, 0, 0, 1]


def test_a_node_whose_driver_never_comes_is_given_up_even_across_a_restart():
    scene = requested()
    arrive(scene, drivers={})
    scene.restart()
    assert ended(orders := scene.at(1500)) == {"a": "no new node of group small was ready within 15m"}
    assert cordoned(orders) == []


def test_a_kill_between_the_annotation_and_the_request_leaves_nothing_behind():
    scene = scene_with()
    scene.at(0)
    annotate(scene, "a", scene.at(600).start_replacement.record)
    scene.restart()
    assert [ended(scene.at(seconds)) for seconds in (659, 660)] == [{}, {"a": "group small has no node on its way"}]


def test_a_new_node_that_other_pods_have_filled_ends_the_replacement():
    scene = requested()
    arrive(scene)
    scene.put(replica("other", "b", cpu=2))
    steps = [scene.at(seconds) for seconds in (700, 1299, 1300)]
    assert [(cordoned(each), list(ended(each))) for each in steps] == [([], []), ([], []), ([], ["a"])]


def test_a_node_that_was_in_the_group_before_is_not_taken_for_the_new_one():
    full = [node("s", 2, "16Gi", meta=OLD), csi_node("s", 5), machine("s", "small", "s"), make.pod("s", "s", cpu=2)]
    scene = requested(small(1), full)
    scene.put(small(2))
    scene.cluster.delete(Pod, "default/s")
    assert cordoned(scene.at(700)) == []


def test_pods_still_get_nodes_during_a_replacement():
    scene = requested()
    scene.put(unschedulable(1, cpu=4))
    assert increased(scene.at(601)) == {"g": 1}


def test_an_annotation_is_removed_if_it_is_unreadable_or_the_feature_is_off():
    scene = requested()
    scene.settings.replaces = False
    assert ended(scene.at(601)) == {"a": "replacing nodes is turned off"}
    annotate(scene, "a", "{")
    assert "cannot be read" in ended(scene.at(602))["a"]


def test_a_new_node_that_turns_out_to_cost_no_less_replaces_nothing():
    scene = requested()
    arrive(scene)
    scene.put(node_group("small", pricePerHour=4))
    assert (ended(orders := scene.at(700)), cordoned(orders)) == (
        {"a": "the new node of group small costs no less"},
        [],
    )


def test_a_new_node_that_dies_stops_the_drain():
    scene = requested()
    arrive(scene)
    record = scene.cluster.get(Node, "a").metadata.annotations[REPLACING]
    scene.put(member("a", **HELD))
    annotate(scene, "a", record)
    scene.put(node("b", 2, "16Gi", meta=NEW, status={"conditions": [{"type": "Ready", "status": "Unknown"}]}))
    orders = scene.at(700)
    assert ([each.node.name for each in orders.uncordon], orders.evict) == (["a"], [])
