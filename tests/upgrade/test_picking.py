"""Which nodes start: their order in a large cluster, and the room that pending pods keep."""

import pytest

from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import EvictionPolicy
from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.kube.objects.workloads import DaemonSet
from berth.upgrade.drain_times import DrainTimes
from berth.upgrade.instructions import Cordon, Release
from berth.upgrade.ranking import Ranking
from berth.upgrade.settings import Caps, Safeguards, Settings, Times
from berth.upgrade.strategies.strategy import Strategy
from tests import builders as make
from tests.upgrade.runs import START, Run
from tests.upgrade.scenes import app, nodes, outcome, steps, upgrade

ORDER = "berth.dev/upgrade-order"
NAMES = [f"n{number:04}" for number in range(1000)]


def rollout_of(*manifests, cap="1", **settings):
    return Run(*manifests, max_unavailable=Caps.parse([cap]), **settings)


@pytest.fixture
def counted_ranking():
    sortings = []

    def backwards(work):
        sortings.append(len(work.names))
        return sorted(work.names, reverse=True)

    simulator = DrainSimulator(make.cluster_of(nodes(*NAMES)), EvictionPolicy(), Settings.start)
    return Ranking(DrainTimes(simulator, Times(), {}), Strategy("test", backwards)), sortings


def test_a_large_cluster_is_sorted_again_for_each_fiftieth_and_a_small_one_always(counted_ranking):
    ranking, sortings = counted_ranking
    for size in (*range(1000, 959, -1), 50, 50, 49):
        assert ranking.of(set(NAMES[:size])) == NAMES[:size][::-1]
    assert sortings == [1000, 980, 960, 50, 50, 49]


def test_a_node_that_is_put_back_takes_its_place_in_the_order(counted_ranking):
    ranking, _ = counted_ranking
    ranking.of(set(NAMES[:-1]))
    assert ranking.of(set(NAMES[1:]))[0] == NAMES[-1]


def test_an_order_that_is_set_while_a_large_upgrade_runs_counts_at_once():
    run = rollout_of(nodes(*NAMES), safeguards=Safeguards(canaries=2))
    assert run.tick() == [Cordon("n0000")]
    run.timeline.put(run.cluster.get(Node, "n0777").annotated(ORDER, "early"))
    run.finish("n0000")
    assert run.tick() == [Cordon("n0777")]


def test_a_mistyped_order_stops_a_plan_but_not_a_run():
    with pytest.raises(InputError, match=f"Node/a: {ORDER} must be early or late"):
        upgrade(make.node("a", labels={ORDER: "first"}))
    run = rollout_of(nodes("a", "b"))
    run.timeline.put(run.cluster.get(Node, "b").annotated(ORDER, "first"))
    assert run.tick() == [Cordon("a")]


def test_a_node_that_goes_down_takes_a_slot_until_it_is_back():
    run = rollout_of(nodes("a", "b"))
    run.put(make.node("b", unschedulable=True))
    assert run.tick() == []
    run.put(make.node("b"))
    assert run.tick() == [Cordon("a")]


@pytest.mark.parametrize("grown", [False, True])
def test_real_new_nodes_use_up_a_group_s_room_to_grow(grown):
    run = rollout_of(
        nodes("a", "b", labels={"pool": "g"}), make.node_group("g", maxSize=3), app("web", "a", "b", cpu=5)
    )
    assert run.tick() == [Cordon("a")]
    run.put([make.node("c", labels={"pool": "g"}), make.pod("fills", "c", cpu=5)] if grown else [])
    run.uncordon("a")
    assert (run.tick(), run.tick()) == ([Release("a")], [] if grown else [Cordon("b")])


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
    assert rollout_of(scene, app("web", "a", "b", cpu=web_cpu)).tick() == ([Cordon("a")] if starts else [])


@pytest.mark.parametrize(("waiting", "starts"), [([], True), (make.pod("waiting", cpu=8), False)])
def test_a_large_pending_pod_comes_before_a_further_drain_for_the_last_new_node(waiting, starts):
    scene = [nodes("b", labels={"pool": "g"}), make.node_group("g", maxSize=2), app("full", "b", cpu=8), waiting]
    scene += [make.node("a", meta={"deletionTimestamp": START}), app("slow", "a", cpu=4)]
    scene += [make.node("c", cpu=4), app("next", "c", cpu=2)]
    run = rollout_of(scene, cap="2", only=frozenset("c"))
    assert run.tick() == ([Cordon("c")] if starts else [])


def test_a_node_does_not_start_while_its_room_is_promised_to_another_drain():
    result = outcome(nodes("a", "b", "c"), app("x", "a", cpu=4), app("y", "b", cpu=3), app("z", "c", cpu=5), cap=2)
    assert {move["readyAt"] - move["at"] for move in result["evictions"]} == {60}
    assert len(result["steps"]) == 3


def test_a_fargate_node_is_in_no_pool_and_takes_no_slot_when_it_is_down():
    fargate = make.node("f", labels={"eks.amazonaws.com/compute-type": "fargate"}, unschedulable=True)
    result = outcome(nodes("a"), fargate, total=1)
    assert (list(steps(result)), result["blocked"]) == (["a"], [])


def test_a_node_stops_waiting_for_a_budget_once_its_pod_has_gone():
    run = rollout_of(nodes("a", "b"), app("fixed", "a", "b", budget={"maxUnavailable": 0}))
    assert run.tick() == []
    run.remove("default/fixed-1")
    assert run.tick() == [Cordon("b")]


def test_a_node_is_checked_by_itself_again_once_a_pod_has_arrived_on_it():
    run = rollout_of(nodes("a", "b"), app("fixed", "a", "b", budget={"maxUnavailable": 0}))
    assert run.tick() == []
    waits = run.rollout.context.budget_waits
    assert waits.add("default/fixed", "a") == waits.add("default/fixed", "b") == {"a", "b"}
    run.put(app("new", "b")[1])
    assert waits.add("default/fixed", "a") == {"a"}


AGENTS = [make.workload("DaemonSet", "other"), make.pod("agent", "a", meta=make.owner("DaemonSet", "agent"))]


def test_a_node_starts_once_the_daemon_set_of_its_orphaned_pod_appears():
    run = Run(nodes("a", "b"), AGENTS, only=frozenset("a"), wait=True)
    assert run.tick() == []
    run.put(make.workload("DaemonSet", "agent"))
    assert Cordon("a") in run.tick()


def test_a_node_does_not_start_once_the_daemon_set_of_its_pod_is_gone():
    run = Run(nodes("a", "b"), AGENTS, make.workload("DaemonSet", "agent"), only=frozenset("a"), wait=True)
    assert run.rollout.context.simulator.to_evict("a").pods == []
    run.timeline.remove(DaemonSet, "default/agent")
    assert run.tick() == []
