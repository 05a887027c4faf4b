"""Scale-down with so many candidates that it chooses them by the sums of their requests."""

import pytest

from berth.autoscaler.scale_down import plan
from berth.kube.well_known import AUTOSCALER, HELD_BY
from tests import builders as make
from tests.upgrade.scenes import app


@pytest.fixture(autouse=True, params=[100, 0], ids=["by packing", "by sums"])
def _packed_up_to(request, monkeypatch):
    monkeypatch.setattr(plan, "ALWAYS_SCORED", request.param)


def member(name, cpu=4, **fields):
    return make.node(name, cpu, labels={"pool": "g"}, **fields)


def removals(*manifests):
    result = make.plan(make.node_group("g"), manifests, shrink_below=1)
    return {entry["node"]: entry["moves"] for entry in result["scaleDown"]}


def test_the_only_room_for_the_replacement_of_a_terminating_pod_stays():
    """The sums choose `z`, which cannot go, and so leave `a` to be tried afterwards."""
    owner, pods, _ = app("db", "old", kind="StatefulSet", cpu=3, nodeSelector={make.ZONE: "x"})
    pods[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    nodes = [
        make.node("old", zone="x", status={"conditions": [{"type": "Ready", "status": "False"}]}),
        make.node("small", "600m"),
    ]
    nodes += [member("a", zone="x"), member("z", 8, zone="y")]
    others = app("web", "a", cpu="500m"), app("tied", "z", cpu="500m", nodeSelector={make.ZONE: "y"})
    assert removals(nodes, others, owner, pods) == {}


def test_a_drain_under_way_keeps_the_only_node_that_its_pod_can_go_to():
    draining = member("a", zone="x", unschedulable=True, meta={"annotations": {HELD_BY: AUTOSCALER}})
    pods = app("web", "a", nodeSelector={make.ZONE: "x"})
    found = removals(draining, member("b", zone="x"), member("c", zone="y"), make.node("spare", zone="y"), pods)
    assert found == {"a": {"default/web-0": "b"}, "c": {}}


def test_no_pod_is_shown_on_a_node_that_goes():
    """The placeholder moves to `b`, and is left pending when that goes too."""
    draining = member("a", zone="x", unschedulable=True, meta={"annotations": {HELD_BY: AUTOSCALER}})
    placeholder = app("spare", "a", priority=-100, nodeSelector={make.ZONE: "x"})
    nodes = draining, member("b", zone="x"), member("z", 8, zone="y"), make.node("small", "600m")
    others = app("web", "b", cpu="500m"), app("tied", "z", cpu="500m", nodeSelector={make.ZONE: "y"})
    found = removals(nodes, others, placeholder)
    assert list(found) == ["a", "b"]
    assert found["a"] == {}
