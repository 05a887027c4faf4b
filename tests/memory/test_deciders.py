"""The controllers' deciders keep nothing of the nodes, groups and workloads that have gone."""

import asyncio
import random
from datetime import timedelta
from types import SimpleNamespace

from prometheus_client import REGISTRY

from berth.autoscaler.live.writer import Writer
from berth.autoscaler.orders import Orders
from berth.cluster.assumptions import Assumptions
from berth.guard.stuck import Suspects
from berth.guard.taints import TaintPlanner
from berth.kube.objects.node_group import NodeGroup
from berth.kube.objects.pod import Pod
from berth.kube.well_known import REPLACING
from tests import builders as make
from tests.autoscaler import scene as autoscaler
from tests.memory.growth import Growth, tenant
from tests.nodegroups.machines import ROOM, SLOTS, deployment, member, sizes
from tests.placeholders import test_decider as placeholders
from tests.start_first import test_decider as start_first

ROUNDS = 24
HOUR = 3600


def delete(cluster, *manifests):
    for found in make.typed(*manifests):
        cluster.delete(type(found), found.key)


def test_the_autoscaler_as_groups_are_grown_set_back_and_deleted():
    scene = autoscaler.Scene()
    growth = Growth(scene.autoscaler)
    for number in range(ROUNDS):
        name, at = f"g{number}", number * HOUR
        objects = [deployment(name, 0, sizes() | ROOM | SLOTS), autoscaler.unschedulable(1, prefix=name)]
        scene.put(objects)
        assert autoscaler.increased(scene.at(at)) == {name: 1}
        scene.autoscaler.resized(name, 0, None, autoscaler.START + timedelta(seconds=at))
        if number % 2:
            assert not scene.at(at + 1).increase  # its replicas seem to have been set back
        delete(scene.cluster, objects, make.node_group(name))
        scene.at(at + 2)
        growth.note()
    assert growth.found() == {}


def test_the_autoscaler_as_replacements_of_nodes_are_given_up():
    scene = autoscaler.Scene(deployment(replicas=1), make.node_group("g", pricePerHour=4), replaces=True)
    growth = Growth(scene.autoscaler)
    for number in range(ROUNDS):
        name, at = f"n{number}", number * HOUR
        objects = [member(name), autoscaler.replica(name, name, cpu=3)]
        scene.put(objects)
        scene.at(at)
        scene.put(member(name, meta={"annotations": {REPLACING: "unreadable"}}))
        assert scene.at(at + 1).end_replacement
        delete(scene.cluster, objects)
        growth.note()
    assert growth.found() == {}


def test_the_autoscalers_metrics_leave_out_a_group_that_is_gone(monkeypatch):
    def added():
        return REGISTRY.get_sample_value("berth_autoscaler_nodes_total", {"group": "brief", "change": "added"})

    scene = autoscaler.Scene(deployment("brief", 0, sizes() | ROOM | SLOTS), autoscaler.unschedulable(1))
    increase = scene.at(0).increase

    async def increase_size(*_):
        pass

    monkeypatch.setattr("berth.autoscaler.live.machine_api.MachineApiActuator.increase", increase_size)
    cache, settings = SimpleNamespace(cluster=scene.cluster), SimpleNamespace(autoscaler=scene.settings)
    events = SimpleNamespace(record=lambda *_: None)
    context = SimpleNamespace(client=None, cache=cache, settings=settings, events=events, may_act=lambda: True)
    writer = Writer(context, None, scene.autoscaler.resized)
    for orders in (Orders(increase=increase), Orders()):
        asyncio.run(writer.carry_out(orders, scene.cluster.all(NodeGroup)))
    assert added() == 1
    asyncio.run(writer.carry_out(Orders(), {}))
    assert added() is None


def test_placeholders_as_groups_are_backed_off_and_deleted():
    scene = placeholders.Scene(timeout=100)
    growth = Growth(scene.decider)
    for number in range(ROUNDS):
        name = f"g{number}"
        labels = placeholders.EKS | {placeholders.POOL: name}
        objects = [placeholders.full(name, labels), placeholders.waiting(6, f"db{number}")]
        scene.add(objects)
        assert scene.count(after=HOUR)
        assert scene.step(after=100).withdraw is placeholders.Cause.TIMED_OUT
        delete(scene.cluster, objects)
        growth.note()
    assert growth.found() == {}


def test_start_first_as_pods_are_released():
    scene = start_first.Scene(start_first.SPARE)
    source, growth = Assumptions(scene.cluster), Growth(scene.decider)
    source.listeners.append(scene.decider.notice)
    for number in range(ROUNDS):
        name, now = f"n{number}", scene.now + timedelta(hours=number)
        objects = make.typed(make.node(name, unschedulable=True), start_first.web(name, name=name))
        scene.put(*objects)
        ((_, released),) = scene.decider.step(now).release
        scene.put(released)
        scene.decider.back_off(released, now)
        scene.decider.not_evicted(released, now)
        for found in objects:
            source.observe(type(found), found.key, None)
        growth.note()
    assert growth.found() == {}


def test_the_guard_as_bindings_are_refused():
    cluster, chance = make.cluster_of(make.node("stays")), random.Random(1)
    planner, suspects = TaintPlanner(cluster, 1, 1, 1), Suspects(cluster)
    growth = Growth(planner, suspects)
    for number in range(ROUNDS):
        objects = tenant(number, chance)
        for found in (*objects, *make.typed(make.csi_node(f"t{number}", drivers={}))):
            cluster.upsert(found)
        planner.refused(cluster.all(Pod)[f"default/t{number}"], f"t{number}", number)
        assert planner.decide(set(), number).levels
        cluster.nodes.forget_unused()
        for info in suspects.nodes_to_check():
            suspects.on(info)
        for found in objects:
            cluster.delete(type(found), found.key)
        growth.note()
    assert growth.found() == {}
