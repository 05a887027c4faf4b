"""Scale-down past a budget that allows nothing, with the replacement started first."""

from tests import builders as make
from tests.autoscaler.scene import HELD, START, Scene, uncordoned
from tests.builders import plan
from tests.nodegroups import machines
from tests.upgrade.scenes import deployment

CLOSED, OPTED_IN = {"minAvailable": 1}, {"annotations": {"berth.dev/start-first": "true"}}


def nodes(**fields):
    stays = {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}
    return [machines.deployment("g", 2), machines.member("a", **fields), machines.member("b", meta=stays)]


def test_the_node_goes_only_with_the_flag_or_the_annotation():
    def going(meta=None, **options):
        result = plan(nodes(), deployment("web", "a", budget=CLOSED, meta=meta), shrink_below=1, **options)
        return [each["node"] for each in result["scaleDown"]]

    assert (going(), going(start_first=True), going(OPTED_IN)) == ([], ["a"], ["a"])


def test_the_autoscaler_releases_the_pod_and_gives_up_if_no_replacement_becomes_ready():
    scene = Scene(nodes(**HELD), deployment("web", "a", budget=CLOSED, meta=OPTED_IN))
    orders = scene.at(0)
    ((pod, released),) = orders.release
    assert (pod.name, orders.evict) == ("web-0", [])
    scene.cluster.upsert(released)
    orders = scene.at(1)
    assert (orders.release, orders.evict, uncordoned(orders)) == ([], [], [])
    assert "had not become ready" in scene.at(900).uncordon[0].why


def test_a_released_pod_whose_deployment_is_scaled_to_zero_is_given_back():
    scene = Scene(nodes(**HELD), deployment("web", "a", budget=CLOSED, meta=OPTED_IN))
    ((_, released),) = scene.at(0).release
    scene.cluster.upsert(released)
    scene.put(make.workload("Deployment", "web", meta=OPTED_IN, replicas=0))
    assert [(pod.name, "scaled to zero" in why) for pod, why in scene.at(1).give_back] == [("web-0", True)]


def test_without_the_rights_to_release_a_pod_its_node_is_not_cordoned():
    def cordoned(may_release):
        scene = Scene(nodes(), deployment("web", "a", budget=CLOSED, meta=OPTED_IN), unneeded_time=0)
        return [node.name for node in scene.autoscaler.step(START, may_release=may_release).cordon]

    assert (cordoned(True), cordoned(False)) == (["a"], [])
