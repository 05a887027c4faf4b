"""Which nodes start: their order in a large cluster, and the room that pending pods keep."""

import pytest

from berth.disruption.policy import DrainRules
from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.upgrade.drain_simulator import DrainSimulator
from berth.upgrade.instructions import Cordon
from berth.upgrade.ranking import Ranking
from berth.upgrade.rollout import Rollout
from berth.upgrade.settings import Caps, Settings
from berth.upgrade.strategies.catalog import STRATEGIES
from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.timeline import Timeline
from tests import builders as make
from tests.upgrade.scenes import app, nodes, outcome, upgrade

ORDER = "berth.dev/upgrade-order"
NAMES = [f"n{number:04}" for number in range(1000)]


def rollout_of(*manifests, cap="1"):
    cluster = make.cluster_of(*manifests)
    rollout = Rollout(cluster, Settings(max_unavailable=Caps.parse([cap])), STRATEGIES["fastest"])
    rollout.step(0)
    return rollout, Timeline(cluster, rollout.notice)


@pytest.fixture
def counted_ranking():
    sortings = []

    def backwards(_, names):
        sortings.append(len(names))
        return sorted(names, reverse=True)

    return Ranking(DrainSimulator(make.cluster_of(nodes(*NAMES)), DrainRules()), Strategy("test", backwards)), sortings


def test_a_large_cluster_is_sorted_again_for_each_hundredth_and_a_small_one_always(counted_ranking):
    ranking, sortings = counted_ranking
    for size in (*range(1000, 979, -1), 500, 500, 499):
        assert ranking.of(set(NAMES[:size])) == NAMES[:size][::-1]
    assert sortings == [1000, 990, 980, 500, 500, 499]


def test_a_node_that_is_put_back_takes_its_place_in_the_order(counted_ranking):
    ranking, _ = counted_ranking
    ranking.of(set(NAMES[:-1]))
    assert ranking.of(set(NAMES[1:]))[0] == NAMES[-1]


def test_a_mark_that_is_set_while_a_large_upgrade_runs_counts_at_once():
    rollout, watch = rollout_of(nodes(*NAMES), cap="2")
    assert rollout.step(0, most_starts=1) == [Cordon("n0000")]
    watch.put(watch.cluster.get(Node, "n0777").annotated(ORDER, "early"))
    assert Cordon("n0777") in rollout.step(0) + rollout.step(0)


def test_a_mistyped_mark_stops_a_plan_but_not_a_run():
    with pytest.raises(InputError, match=f"Node/a: {ORDER} must be early or late"):
        upgrade(make.node("a", labels={ORDER: "first"}))
    rollout, watch = rollout_of(nodes("a", "b"))
    watch.put(watch.cluster.get(Node, "b").annotated(ORDER, "first"))
    assert rollout.step(0) == [Cordon("a")]


def test_a_node_that_goes_down_takes_a_slot_until_it_is_back():
    rollout, watch = rollout_of(nodes("a", "b"))
    watch.put(*make.typed(make.node("b", unschedulable=True)))
    assert rollout.step(0) == []
    watch.put(*make.typed(make.node("b")))
    assert rollout.step(0) == [Cordon("a")]


@pytest.mark.parametrize(
    ("web_cpu", "pending_cpus", "max_size", "starts"),
    [
        pytest.param(5, [5], 3, False, id="the pending pod needs the last new node"),
        pytest.param(5, [5], 4, True, id="a new node for each"),
        pytest.param(4, [5], 2, True, id="the drain needs no new node"),
        pytest.param(4, [3, 3], 2, False, id="pending pods fit, and take the room"),
    ],
)
def test_pending_pods_keep_their_claim_to_room(web_cpu, pending_cpus, max_size, starts):
    pending = [make.pod(f"waiting-{number}", cpu=cpu) for number, cpu in enumerate(pending_cpus)]
    scene = [nodes("a", "b", labels={"pool": "g"}), make.node_group("g", maxSize=max_size), pending]
    rollout, _ = rollout_of(scene, app("web", "a", "b", cpu=web_cpu))
    assert rollout.step(0) == ([Cordon("a")] if starts else [])


def test_a_large_pending_pod_comes_before_a_drain_under_way_for_the_last_new_node():
    scene = [nodes("a", "b", "c", labels={"pool": "g"}), make.node_group("g", maxSize=4)]
    scene += [app(f"slow{cpu}", "a", cpu=cpu, budget={"maxUnavailable": 0}) for cpu in (3, 2)]
    scene += [app("full", "b", "b", "c", cpu=4)]
    rollout, watch = rollout_of(scene, cap="2")
    rollout.adopt("a", updating=False, now=0)
    watch.put(*make.typed(make.pod("waiting", cpu=8)))
    assert rollout.step(0) == []


def test_a_node_does_not_start_while_its_room_is_promised_to_another_drain():
    result = outcome(nodes("a", "b", "c"), app("x", "a", cpu=4), app("y", "b", cpu=3), app("z", "c", cpu=5), cap=2)
    assert {move["readyAt"] - move["at"] for move in result["evictions"]} == {60}
    assert len(result["steps"]) == 3
