"""Races of a live run, as a few synchronous lines."""

from datetime import datetime

import pytest
from msgspec.structs import replace

from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.selector_text import parse_selector
from berth.kube.selectors import matches
from berth.upgrade.instructions import Cordon, Evict, RollBack, Update
from berth.upgrade.rollout import Rollout
from berth.upgrade.settings import Caps, Settings
from berth.upgrade.strategies.catalog import STRATEGIES
from berth.upgrade.timeline import Timeline
from berth.upgrade.window import parse_window
from tests import builders as make
from tests.upgrade.scenes import app, nodes


def draining(*manifests):
    """Node a is cordoned at time 0. Changes go through the timeline, as they would come from a watch."""
    cluster = make.cluster_of(nodes("a", "b"), *manifests)
    rollout = Rollout(cluster, Settings(only=frozenset("a")), STRATEGIES["fastest"])
    rollout.step(0)
    assert rollout.step(0) == [Cordon("a")]
    return rollout, Timeline(cluster, rollout.notice)


def evicted(instructions):
    return [each.pod.name for each in instructions if isinstance(each, Evict)]


def test_kured_1169_a_pod_that_comes_back_elsewhere_under_its_name_is_not_evicted_again():
    rollout, watch = draining(app("db", "a", kind="StatefulSet"))
    (eviction,) = rollout.step(0)
    watch.put(*make.typed(make.pod("db-0", "b", {"app": "db"}, make.owner("StatefulSet", "db") | {"uid": "second"})))
    rollout.eviction_refused(eviction.pod, 1)
    assert rollout.step(10) == [Update("a", has_successor=False)]


def test_an_eviction_is_charged_to_its_budget_before_the_cluster_shows_it():
    rollout, _ = draining(app("web", "a", "a", budget={"maxUnavailable": 1}))
    assert [evicted(rollout.step(0)), evicted(rollout.step(1))] == [["web-0"], []]


def test_a_refused_eviction_is_tried_again_but_is_no_progress():
    rollout, _ = draining(app("web", "a", budget={"maxUnavailable": 1}))
    for now in range(0, 600, 100):
        (eviction,) = rollout.step(now)
        rollout.eviction_refused(eviction.pod, now)
        assert rollout.step(now + 1) == []
    rollout.eviction_refused(rollout.step(600)[0].pod, 600)
    assert (rollout.step(600), rollout.step(601)) == ([RollBack("a")], [])


def test_a_bare_pod_that_lands_during_the_cordon_is_neither_evicted_nor_updated_under():
    rollout, watch = draining()
    watch.put(*make.typed(make.pod("late", "a")))
    assert (rollout.step(1), rollout.step(600)) == ([], [RollBack("a")])


def test_a_node_that_is_deleted_by_its_update_stays_in_flight():
    rollout, watch = draining()
    assert rollout.step(0) == [Update("a", has_successor=False)]
    watch.remove(Node, "a")
    assert (rollout.step(1), list(rollout.state.in_progress)) == ([], ["a"])


def test_a_node_that_vanishes_mid_drain_frees_its_slot():
    rollout, watch = draining(app("web", "a"))
    watch.remove(Node, "a")
    watch.remove(Pod, "default/web-0")
    assert (rollout.step(1), rollout.state.in_progress, rollout.state.left) == ([], {}, {})


@pytest.mark.parametrize(
    ("moment", "is_open"),
    [
        ("2026-01-02T20:59Z", False),
        ("2026-01-02T21:00Z", True),
        ("2026-01-03T04:59Z", True),
        ("2026-01-03T21:00Z", False),
    ],
)
def test_a_window_that_opens_on_friday_night_in_berlin(moment, is_open):
    assert parse_window("Mon-Fri 22:00-06:00 Europe/Berlin").is_open(datetime.fromisoformat(moment)) is is_open


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("zone=a", True),
        ("zone == a, tier", True),
        ("zone in (b, a),!gpu", True),
        ("zone!=a", False),
        ("zone notin (a)", False),
    ],
)
def test_selectors(text, expected):
    assert matches(parse_selector(text), {"zone": "a", "tier": ""}) is expected


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_window, "25:00-06:00"),
        (parse_window, "01:00-02:00 Mars/Base"),
        (parse_selector, "zone in (a"),
        (parse_selector, ","),
        (parse_selector, "zone=a,"),
        (parse_window, "01:00-02:00 ../UTC"),
        (Caps.parse, ["101%"]),
    ],
)
def test_bad_flag_values_are_refused(parse, text):
    with pytest.raises(ValueError, match=r"no time zone|is not an? "):
        parse(text)


def test_a_pod_that_never_finishes_terminating_does_not_keep_the_slot():
    rollout, watch = draining(app("web", "a"))
    (eviction,) = rollout.step(0)
    watch.put(replace(eviction.pod, metadata=replace(eviction.pod.metadata, deletion_timestamp=END_OF_TIME)))
    assert (rollout.wake_at(0), rollout.step(629), rollout.step(630)) == (630, [], [RollBack("a")])
    assert rollout.stuck_on == {"a": ["default/web-0"]}
