"""A pod that is slow to stop leaves early, and moves once."""

import pytest

from tests import builders as make
from tests.upgrade.scenes import app, nodes, outcome, pinned_app, steps, zonal_app

SLOW, ONE = {"terminationGracePeriodSeconds": 1800}, {"maxUnavailable": 1}


def test_a_slow_pod_leaves_as_soon_as_an_updated_node_can_take_it_and_moves_once():
    slow = app("slow", "c", **SLOW)
    result = outcome(nodes(*"abcdefgh"), slow, cap=2)
    assert (result["orderOf"], steps(result)["c"], result["seconds"]) == ("fastest", (300, 2100, 2400), 2400)


def test_a_node_that_can_take_a_slow_pod_is_updated_before_nodes_that_cannot():
    scene = [nodes(*"abcdef", zone="one"), nodes("y", "z", zone="two")]
    result = outcome(scene, zonal_app("db", "y", "two", **SLOW), cap=2)
    assert (result["orderOf"], steps(result)["z"][0], steps(result)["y"]) == ("fastest", 0, (300, 2100, 2400))


def test_a_slot_stays_idle_for_a_short_time_rather_than_move_a_slow_pod_twice():
    slow = [app(name, name, **SLOW) for name in "yz"]
    result = outcome(nodes("a", "y", "z"), slow, cap=2)
    assert (len(result["evictions"]), result["seconds"]) == (2, 2400)


@pytest.mark.parametrize(("cpu", "started"), [(8, "ay"), (16, "yz")])
def test_two_slow_pods_do_not_count_on_the_same_room_of_an_updated_node(cpu, started):
    slow = [app(name, name, kind="StatefulSet", cpu=5, **SLOW) for name in "yz"]
    scene = [nodes(*"abcyz", cpu=64), nodes("updated", cpu=cpu), slow]
    result = outcome(scene, profile="zone-by-zone", cap=2, only=frozenset("abcyz"))
    assert [name for name, (start, _, _) in steps(result).items() if start == 0] == list(started)


def test_a_stateful_pod_counts_on_a_node_that_is_back_by_the_time_it_has_stopped():
    result = outcome(nodes(*"abz"), app("db", "z", kind="StatefulSet", **SLOW), cap=2)
    assert (steps(result)["z"], len(result["evictions"])) == ((0, 1800, 2100), 1)


def test_a_node_gives_way_if_its_pods_would_take_the_room_just_before_a_slow_pod_needs_it():
    scene = [nodes("stays", zone="two"), nodes(*"wxyz", cpu=16, zone="two"), nodes("a", zone="one")]
    scene += [zonal_app("db", "z", "two", cpu=5, terminationGracePeriodSeconds=200)]
    scene += [zonal_app(f"on-{node}", node, "two", cpu=4) for node in "wxy"]
    result = outcome(scene, cap=2, only=frozenset("awxyz"))
    moves = [(each["at"], each["to"]) for each in result["evictions"] if each["pod"] == "default/db-0"]
    assert (result["orderOf"], moves, steps(result)["a"][0]) == ("fastest", [(0, "stays")], 0)


@pytest.mark.parametrize(
    ("grace", "quick_grace", "is_at_once"), [(1800, 30, True), (300, 30, False), (400, 350, False)]
)
def test_a_node_does_not_wait_for_a_budget_that_recovers_while_its_slow_pod_stops(grace, quick_grace, is_at_once):
    scene = [nodes("a", labels={"berth.dev/upgrade-order": "early"}), nodes("b", "z", "stays")]
    scene += [app("web", "a", "z", budget=ONE, terminationGracePeriodSeconds=quick_grace)]
    result = outcome(scene, app("db", "z", terminationGracePeriodSeconds=grace), cap=2, only=frozenset("abz"))
    assert (steps(result)["z"][0] == 0) is is_at_once
    first, second, *_ = (each for each in result["evictions"] if "web" in each["pod"])
    assert second["at"] >= first["readyAt"]


def test_a_slow_pod_is_not_evicted_beside_a_budget_that_no_drain_has_spent():
    scene = [nodes("z", "stays"), app("web", "z", budget={"minAvailable": 1}), app("db", "z", **SLOW)]
    result = outcome(scene, only=frozenset("z"))
    assert (result["evictions"], result["failedDrains"], len(result["blocked"])) == ([], [], 1)


def own_order(*manifests, **options):
    """The result of `fastest` as in a large cluster, where no other profile's order can replace its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("berth.upgrade.best_order._MOST_NODES", 0)
        return outcome(*manifests, **{"cap": 2, "only": frozenset("az")} | options)


def with_grace(workload, seconds, **labels):
    for pod in workload[1]:
        pod["spec"]["terminationGracePeriodSeconds"] = seconds
        pod["metadata"]["labels"] |= labels
    return workload


def one_pinned_pod_ahead():
    ahead = pinned_app("quick", "a", "z", budget=ONE)
    ahead[1][1]["spec"]["volumes"] = []
    return [ahead, with_grace(app("other", "a"), 3600), with_grace(app("db", "z"), 400)]


def slower_replica_ahead():
    ahead = app("quick", "a", "z", kind="StatefulSet", budget=ONE)
    ahead[1][0]["spec"]["terminationGracePeriodSeconds"] = 3600
    return [ahead, with_grace(app("db", "z", kind="StatefulSet"), 400)]


LONG_WAITS = {
    "the replica ahead has a longer grace period": slower_replica_ahead,
    "the slow pod is pinned, and goes last": lambda: [
        with_grace(app("quick", "a", "z", kind="StatefulSet", budget=ONE), 900),
        with_grace(pinned_app("db", "z"), 3600),
    ],
    "the budget covers a slower workload too": lambda: [
        with_grace(app("slower", "a", kind="StatefulSet"), 3600, tier="x"),
        with_grace(app("quick", "z", "stays"), 30, tier="x"),
        make.budget("tier", {"tier": "x"}, **ONE),
        with_grace(app("db", "z", kind="StatefulSet"), 400),
    ],
    "the pod ahead comes back only with its node": one_pinned_pod_ahead,
}


@pytest.mark.parametrize("cause", LONG_WAITS)
def test_a_node_does_not_start_early_if_it_would_wait_until_it_is_rolled_back(cause):
    result = own_order(
        nodes("a", labels={"berth.dev/upgrade-order": "early"}), nodes("z", "stays"), LONG_WAITS[cause]()
    )
    assert (result["failedDrains"], list(steps(result))) == ([], ["a", "z"])


def test_a_drain_is_not_rolled_back_because_another_replica_is_within_its_grace_period():
    scene = [
        with_grace(app("quick", "c", "d", "d", "a", kind="StatefulSet"), 200),
        with_grace(app("web", "d", "b", "d", "c"), 500),
        with_grace(pinned_app("db", "b", "d", "c", budget={"maxUnavailable": 2}), 3600),
    ]
    result = own_order(nodes(*"abcd"), scene, only=frozenset("abcd"))
    assert (result["failedDrains"], steps(result)["c"]) == ([], (500, 4360, 4660))


@pytest.mark.parametrize("phase", ["Failed", "Succeeded"])
def test_a_finished_pod_with_a_volume_does_not_change_an_early_start(phase):
    meta, status = make.owner("ReplicaSet", "quick"), {"phase": phase, "conditions": []}
    finished = make.pod("quick-9", "stays", {"app": "quick"}, meta, status, claims=["c"], cpu="7m")
    slow = [with_grace(app(f"db-{node}", node), 3600) for node in "az"]
    scene = [nodes("a", "z", "stays"), app("quick", "a", "z", budget=ONE), slow, make.bound("c")]
    result = own_order(scene, finished)
    assert steps(result) == steps(own_order(scene))
    assert steps(result)["z"][0] == 0


def test_a_slow_pod_keeps_its_disruption_while_its_node_waits_for_a_successor():
    scene = [nodes("a", "z", "stays"), app("db", "a", "z", kind="StatefulSet", budget=ONE, **SLOW)]
    result = own_order(scene, surge=1, cap=1)
    assert (result["failedDrains"], result["seconds"]) == ([], 4260)


def test_a_slow_pod_that_is_replaced_at_once_does_not_count_on_a_node_that_is_back_later():
    scene = [nodes(*"abz"), app("db", "z", kind="StatefulSet", **SLOW), app("worker", "z", **SLOW)]
    result = own_order(scene, only=frozenset("abz"))
    assert (steps(result)["z"][0], len(result["evictions"])) == (300, 2)
