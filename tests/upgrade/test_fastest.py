"""Pools that share nothing do not hold each other up, and the long and the hard drains start early."""

from dataclasses import replace

import pytest

from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import EvictionPolicy
from berth.disruption.postponed_reservations import PostponedReservations
from berth.upgrade.drain_times import DrainTimes
from berth.upgrade.instructions import Cordon
from berth.upgrade.pools import find_pools
from berth.upgrade.remaining_work import RemainingWork
from berth.upgrade.settings import Caps, Settings
from berth.upgrade.strategies.fastest import longest_first
from tests import builders as make
from tests.upgrade.runs import Run
from tests.upgrade.scenes import TIMES, app, blocked, nodes, outcome, steps, zonal_app

ORDER = "berth.dev/upgrade-order"


def full_team(team, size, spare=1, pool=None):
    """Nodes with one pod each that fills them, and `spare` empty ones, so that only so many can drain at once."""
    names = [f"{team}{number:02}" for number in range(size + spare)]
    apps = [app(f"on-{name}", name, cpu=8, nodeSelector={"team": team}) for name in names[:size]]
    return [nodes(*names, labels={"team": team, "pool": pool or team}), apps]


@pytest.fixture
def simulated(monkeypatch):
    """The nodes whose drains were simulated, in order."""
    names, trial = [], PostponedReservations.trial

    def counted(self, node, *arguments, **options):
        names.append(node)
        return trial(self, node, *arguments, **options)

    monkeypatch.setattr(PostponedReservations, "trial", counted)
    return names


@pytest.mark.parametrize("pool", [None, "shared"], ids=["own pools", "node selectors in one pool"])
def test_independent_copies_take_as_long_as_one(pool):
    def upgraded(teams):
        return outcome([full_team(team, 7, pool=pool) for team in teams], cap="100%", pool_label="pool")

    one, three = upgraded("a"), upgraded("abc")
    assert (len(three["steps"]), three["seconds"]) == (3 * len(one["steps"]), one["seconds"])


def test_a_node_without_room_is_simulated_again_only_when_room_may_have_appeared_for_it(simulated):
    scene = [full_team("a", 3, spare=0), nodes("busy", "other", cpu=1, labels={"pool": "b"})]
    run = Run(scene, max_unavailable=Caps.parse(["a=3", "b=1"]), pool_label="pool")
    assert (run.tick(), simulated) == ([Cordon("busy")], ["a00", "a01", "a02", "busy"])
    simulated.clear()
    run.put(make.node("other", cpu=16, labels={"pool": "b"}))
    run.tick(), run.tick()
    assert simulated == []
    run.put(make.node("a02", cpu=16, labels={"team": "a", "pool": "a"}))
    assert run.tick() == [Cordon("a00")]


def test_nodes_that_never_get_room_do_not_use_up_the_retries_of_one_that_does():
    large = [f"a{number}" for number in range(8)]
    scene = [nodes(*large), [app(name, name, cpu=8) for name in large], nodes("y", cpu=4), app("y", "y", cpu=4)]
    scene += [nodes("x", cpu=4), app("x", "x", cpu=4), make.node("b", cpu=1), make.node("z", cpu=1)]
    run = Run(scene, max_unavailable=Caps.parse(["100%"]), only=frozenset((*large, "b", "y")))
    assert run.tick() == [Cordon("b")]
    started = []
    for _ in range(6):
        run.put(make.node("z", cpu=4))
        started += [each for each in run.tick() if isinstance(each, Cordon)]
    assert started == [Cordon("y")]


@pytest.mark.parametrize(
    "blocker",
    [app("fixed", "early", budget={"maxUnavailable": 0}), app("huge", "early", cpu=12)],
    ids=["by a budget", "for lack of room"],
)
def test_a_blocked_early_node_does_not_make_the_others_go_one_at_a_time(blocker):
    result = outcome(make.node("early", cpu=16, labels={ORDER: "early"}), blocker, nodes("a", "b", "c"), cap=3)
    assert (list(blocked(result)), [start for start, _, _ in steps(result).values()]) == (["early"], [0, 0, 0])


def test_a_budget_whose_pods_are_slow_to_come_back_starts_first():
    budget = {"maxUnavailable": 1}
    quick = app("quick", "a", "b", "c", budget=budget)
    slow = app("slow", "y", "z", kind="StatefulSet", budget=budget, terminationGracePeriodSeconds=200)
    simulator = DrainSimulator(make.cluster_of(nodes(*"abcyz"), quick, slow), EvictionPolicy(), Settings.start)
    pools = dict.fromkeys("abcyz", *find_pools(simulator.cluster, Settings()))
    assert longest_first(RemainingWork(DrainTimes(simulator, TIMES, pools), list("abcyz"))) == list("yzabc")


@pytest.mark.parametrize("profile", ["fastest", "least-disruption", "zone-by-zone"])
def test_a_pod_with_one_other_node_moves_before_pods_that_could_run_anywhere_take_its_room(profile):
    scene = [nodes("y", "z", zone="two"), zonal_app("db", "z", "two", cpu=6), app("side", "z", cpu=1)]
    scene += [nodes("a", "b", zone="one"), app("web", "a", cpu=4), app("api", "b", cpu=3)]
    result = outcome(scene, profile=profile, cap=1)
    assert (result["blocked"], result["orderOf"]) == ([], profile)


def test_a_workload_with_no_budget_whose_pods_take_turns_starts_first():
    result = outcome(nodes(*"abcxyz", "stays"), app("web", *"xyz"), cap=1, only=frozenset("abcxyz"))
    assert list(steps(result))[:3] == list("xyz")


def test_the_budget_that_takes_longest_gets_a_slot_before_it_has_recovered():
    web, others = [f"w{number:02}" for number in range(12)], [f"x{number}" for number in range(8)]
    scene = [nodes(*web, *others, "stays", cpu=32), app("web", *web, budget={"maxUnavailable": 1})]
    result = outcome(scene, cap=3, only=frozenset(web + others), times=replace(TIMES, ready=200))
    # Giving each free slot to a node that can drain at once would take 2,960 seconds.
    assert (result["orderOf"], result["lowerBoundSeconds"], result["seconds"]) == ("fastest", 2530, 2630)
