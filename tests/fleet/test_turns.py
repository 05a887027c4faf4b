"""Large namespaces take turns, so that the work of one pass of the placement controller is bounded."""

import asyncio
from types import SimpleNamespace

from berth.fleet.delivery import Order, Planner, Report
from berth.fleet.live.link import Link
from berth.fleet.locate import Locator
from berth.fleet.placer import decide, geography_of
from berth.fleet.standing_orders import StandingOrders
from berth.fleet.turns import Turns
from berth.kube.objects.fleet import FleetWorkload
from tests import builders as make
from tests.api import HANG_SECONDS
from tests.fleet.hubs import ADMIN, NOW, OWN, app, policy, profile, read, workload
from tests.fleet.moving import Scene


def huge(count, namespace="greedy"):
    return [workload(name=f"w{number}", namespace=namespace, replicas=10_000) for number in range(count)]


def served(hub, turns, now):
    return hub.all(FleetWorkload).keys() - turns.defer(hub, now)


def test_a_small_namespace_is_in_every_pass_and_each_huge_workload_gets_a_turn():
    (hub, _), turns = read(huge(30), workload()), Turns()
    passes = [served(hub, turns, now) for now in range(30)]
    assert all(len(keys) == 2 and "team-a/shop" in keys for keys in passes)
    assert len(set().union(*passes)) == 31
    assert turns.are_served(hub, since=0)
    assert not turns.are_served(hub, since=1)


def test_large_namespaces_alternate_however_many_workloads_each_has():
    (hub, _), turns = read(huge(30), huge(1, "other")), Turns()
    assert ["other/w0" in served(hub, turns, now) for now in range(4)] == [False, True, False, True]


def test_a_changed_workload_goes_first_in_its_namespace():
    (hub, _), turns = read(huge(3)), Turns()
    assert [served(hub, turns, now) for now in range(3)] == [{"greedy/w0"}, {"greedy/w1"}, {"greedy/w2"}]
    hub.all(FleetWorkload)["greedy/w2"].metadata.generation = 2
    assert not turns.are_served(hub, since=0)
    assert served(hub, turns, 3) == {"greedy/w2"}


def test_long_orders_on_a_member_do_not_hold_up_another_namespace(monkeypatch):
    started = []

    class SlowForOneNamespace:
        def __init__(self, *_):
            pass

        def keep_only(self, _):
            pass

        async def carry_out(self, order, _):
            started.append(order.namespace)
            if order.namespace == "greedy":
                await asyncio.Event().wait()
            return Report(order)

    def order(namespace):
        return Order(namespace, "w", "", {}, frozenset(), frozenset())

    async def deliver():
        reported, orders = asyncio.Event(), {f"greedy/{number}": order("greedy") for number in range(30)}
        link = Link(None, SimpleNamespace(resync=60), lambda: True, reported.set)
        async with asyncio.timeout(HANG_SECONDS), asyncio.TaskGroup() as tasks:
            link.give(orders)
            delivering = tasks.create_task(link._deliver(None, SimpleNamespace(create_task=asyncio.create_task)))
            while not started:
                await asyncio.sleep(0)
            link.give(orders | {"modest/shop": order("modest")})
            await reported.wait()
            delivering.cancel()
        return list(link.reports)

    monkeypatch.setattr("berth.fleet.live.link.Applier", SlowForOneNamespace)
    assert asyncio.run(deliver()) == ["modest/shop"]
    assert started.count("greedy") == 8


def two_workloads_with_room_for_one():
    status = {
        "decisions": [{"clusterName": "fra", "ordinal": 0}],
        "delivered": [{"clusterName": "fra", "objects": ["v1 Secret db"]}],
    }
    earlier = make.manifest(OWN, "FleetDecision", f"{ADMIN}/team-a.old", status=status)
    workloads = [workload(name=name, manifests=[app(name, cpu=3)]) for name in ("old", "new")]
    return read(profile("fra", "eu-central-1"), policy(), workloads, earlier, states={"fra": make.node("a", cpu=4)})


def test_a_deferred_workload_keeps_its_capacity():
    hub, members = two_workloads_with_room_for_one()
    hub.deferred = {"team-a/old"}
    (outcome,) = decide(hub, geography_of(hub), members, NOW)
    assert outcome.pending[0][-1].code == "no-room"


def test_a_deferred_workload_keeps_its_objects_before_its_first_turn_and_its_orders_after():
    (hub, members), standing = two_workloads_with_room_for_one(), StandingOrders()

    def order_after_pass(*deferred):
        hub.deferred, locator = set(deferred), Locator(hub, geography_of(hub), members)
        outcomes = decide(hub, geography_of(hub), members, NOW)
        standing.update(
            hub, [Planner(each, locator, members, {}).plan(NOW) for each in outcomes], [True] * len(outcomes)
        )
        return standing.by_member()["fra"]["team-a/old"]

    first = order_after_pass("team-a/old")
    assert (first.objects, first.kept, first.to_remove) == ({}, {"v1 Secret db"}, set())
    in_turn = order_after_pass()
    assert in_turn.objects
    assert order_after_pass("team-a/old") == in_turn


def test_a_decision_that_is_not_written_changes_no_member_and_lowers_no_ready_count():
    scene, standing = Scene(policy(), workload(replicas=2, manifests=[app()])).settle(3), StandingOrders()

    def orders_after(is_recorded):
        delivery = scene.deliveries["shop"]
        standing.update(delivery.outcome.resolved.hub, [delivery], [is_recorded])
        return {member: each["team-a/shop"] for member, each in standing.by_member().items()}

    running, stored = orders_after(True), dict(scene.stored)
    scene.change(workload(replicas=3, manifests=[app()])).step(acting=lambda _: False)
    orders, scene.stored = orders_after(False), stored
    assert {member: each for member, each in orders.items() if each.objects} == running
    scene.reports["shop"] = {member: Report(each, set(each.objects)) for member, each in orders.items()}
    assert scene.step(acting=lambda _: False).status().ready_replicas == 2
    scene.change(workload(replicas=1, manifests=[app(cpu=2)])).step(acting=lambda _: False)
    assert not any(each.objects or each.to_remove for each in orders_after(False).values())
