"""An upgrade waits for an OrderedReady StatefulSet that has pods to create, and for no longer than it must."""

import pytest

from berth.upgrade.instructions import Cordon
from berth.upgrade.settings import Caps
from tests import builders as make
from tests.upgrade.runs import Run
from tests.upgrade.scenes import CRASHING, app, nodes

NODES = [nodes("a", "b", "c", labels={"pool": "old"}), make.node("new", labels={"pool": "new"})]
OLD_POOL = {"pool_label": "pool", "pools": ("old",)}


def db(*placed_on, name="db", **fields):
    return app(name, *placed_on, kind="StatefulSet", cpu="10m", **fields)


def replacement(ordinal, **fields):
    return make.pod(f"db-{ordinal}", "new", {"app": "db"}, make.owner("StatefulSet", "db"), cpu="10m", **fields)


def with_a_drained(*manifests, uncreated=(), **settings):
    """The run once the pods of node a are gone, and the node is updated."""
    run = Run(NODES, *manifests, **OLD_POOL, **settings)
    for name in uncreated:  # reading manifests adds every replica
        run.remove(f"default/{name}")
    assert run.tick() == [Cordon("a")]
    for each in run.tick():
        run.remove(each.pod.key)
    run.finish("a")
    return run


@pytest.mark.parametrize(("others", "then"), [(["b"] * 20, [Cordon("b")]), (["new"] * 20, [])])
def test_a_run_waits_for_as_long_as_the_set_gains_pods(others, then):
    """The second case has no node left, and waits only to see the set recover."""
    only = frozenset({"a", *others} - {"new"})
    run = with_a_drained(db(*["a"] * 20, *others, budget={"maxUnavailable": 30}), only=only)
    for ordinal in range(19):
        run.put(replacement(ordinal, status=CRASHING))
        assert run.tick(ordinal * 60) == []
        run.put(replacement(ordinal))
    run.put(replacement(19, status=CRASHING))
    assert run.tick(19 * 60) == then


def test_a_set_whose_pod_keeps_losing_its_readiness_is_not_waited_for_without_end():
    run = with_a_drained(db("a", "a", "b", "c", budget={"maxUnavailable": 3}))
    for _ in range(20):
        for status in (CRASHING, {}):
            run.put(replacement(0, status=status))
            run.tick(run.timeline.now + 100)
    assert run.state.phase == "incomplete"


def test_a_node_that_waits_for_the_set_names_the_pod_in_the_way():
    run = with_a_drained(db("b", "c", "a", "a", *["new"] * 12))
    run.put(replacement(2, status=CRASHING))
    assert run.ending() == ("incomplete", {"b": ["replacement-not-ready"], "c": ["replacement-not-ready"]})


def test_replicas_that_the_set_lacked_before_hold_no_node_back():
    owner, *rest = db("b", "c", "a", budget={"minAvailable": 1})
    owner["spec"]["replicas"] = 5
    run = with_a_drained(owner, rest, replacement(3, status=CRASHING), uncreated=["db-4"])
    run.put(replacement(2, status=CRASHING))
    assert run.tick() == [Cordon("b")]


def test_a_set_of_placeholders_does_not_hide_one_that_has_pods_to_create():
    scene = db("a", "a", "b", name="ballast", priority=-1), db("b", "a", "a", budget={"maxUnavailable": 3})
    run = Run(NODES, *scene, max_unavailable=Caps.parse(["2"]), **OLD_POOL)
    assert run.tick() == [Cordon("a"), Cordon("c")]
