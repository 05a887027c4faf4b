"""The informer cache, its snapshots and the scheduler keep nothing of the objects that have gone."""

import asyncio
import random
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from berth.cluster.assumptions import Assumptions
from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.quota import ResourceQuota
from berth.runtime.controller import ControllerContext
from berth.runtime.events import Recorder
from berth.runtime.informer.cache import InformerCache
from berth.runtime.informer.snapshot import ClusterSnapshot
from berth.scheduler.live.controller import Scheduler
from berth.scheduling.queue import SchedulingQueue
from tests import builders as make
from tests.memory.growth import Growth, tenant
from tests.properties.observation import observe
from tests.upgrade.fake_api import until

ROUNDS = 48
LASTING = make.typed(make.node("stays"), make.quota("quota", {"pods": 100}))


def add(assumptions, objects):
    for found in objects:
        assumptions.observe(type(found), found.key, found)


def delete(assumptions, objects):
    for found in objects:
        assumptions.observe(type(found), found.key, None)


def watched():
    """A source of changes, and a snapshot that it tells of them."""
    source = Assumptions(cluster := Cluster())
    add(source, LASTING)
    snapshot = ClusterSnapshot(cluster)
    source.listeners.append(snapshot.notice)
    return source, cluster, snapshot


def test_a_cache_that_nobody_reads():
    async def churn():
        cache, chance = InformerCache(None, []), random.Random(1)
        running, growth = asyncio.create_task(cache.run()), Growth(cache)
        add(cache.assumptions, LASTING)
        for number in range(ROUNDS):
            for change in (add, delete):
                change(cache.assumptions, tenant(number, chance))
                await asyncio.sleep(0)
            growth.note()
        running.cancel()
        return growth.found()

    assert asyncio.run(churn()) == {}


def test_a_snapshot_that_is_asked_only_about_a_quota():
    (source, _, snapshot), chance = watched(), random.Random(1)
    growth = Growth(snapshot.cluster)
    for number in range(ROUNDS):
        for change in (add, delete):
            change(source, tenant(number, chance))
            snapshot.apply(snapshot.take_changes())
            snapshot.cluster.quotas.used(snapshot.cluster.all(ResourceQuota)["default/quota"])
        growth.note()
    assert growth.found() == {}


def test_the_labels_of_pods_that_have_gone_from_under_selectors_that_stay():
    (source, _, snapshot), labels = watched(), {"app": "web"}
    cluster, growth = snapshot.cluster, Growth(snapshot.cluster)
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": make.HOSTNAME}
    lasting = make.pod("lasting", "stays", labels, affinity={"podAntiAffinity": {make.REQUIRED: [term]}})
    service = make.manifest("v1", "Service", "web", spec={"selector": labels})
    add(source, make.typed(lasting, service, make.budget("web", labels, maxUnavailable=1)))
    for number in range(ROUNDS):
        (pod,) = make.typed(make.pod(f"p{number}", "stays", labels))
        for change in (add, delete):
            change(source, [pod])
            snapshot.apply(snapshot.take_changes())
        ((found, _),) = cluster.occupancy.terms_selecting(pod)
        assert len(cluster.occupancy.matching_pods(found.query)) == 1
        assert all(index.matching("default", pod.metadata.labels) for index in (cluster.services, cluster.budgets))
        growth.note()
    assert growth.found() == {}


def test_a_snapshot_whose_controller_cannot_take_a_step():
    (source, _, snapshot), chance = watched(), random.Random(1)
    for number in range(ROUNDS):
        for change in (add, delete):
            change(source, tenant(number, chance))
    assert set(snapshot.take_changes()) == {(type(each), each.key) for each in LASTING}


@pytest.mark.parametrize("seed", range(5))
def test_a_snapshot_that_forgets_names_answers_as_a_new_cluster_does(seed):
    (source, cluster, snapshot), chance = watched(), random.Random(seed)
    tenants = [tenant(number, chance) for number in range(12)]
    probes = [each for objects in tenants for each in objects if isinstance(each, Pod) and not each.node_name]
    probes = [replace(each, metadata=replace(each.metadata, name="probe")) for each in probes]
    for _ in range(15):
        for objects in chance.choices(tenants, k=12):
            chance.choice((add, delete, delete))(source, chance.choice((objects, objects[:6])))
        snapshot.apply(snapshot.take_changes())
        fresh = ClusterSnapshot(cluster)
        fresh.apply(fresh.take_changes())
        assert snapshot.cluster.all(Node) == cluster.all(Node)
        assert observe(snapshot.cluster, probes) == observe(fresh.cluster, probes)


def test_a_scheduler_that_binds_pods():
    async def churn():
        bound = set()

        async def write(*request):
            bound.update(each.split("/")[-2] for each in map(str, request) if each.endswith("/binding"))

        client = SimpleNamespace(post_cheaply=write, send_cheaply=write, request=write)
        cache, events, chance = InformerCache(client, []), Recorder(client, "test"), random.Random(1)
        settings = SimpleNamespace(scheduler_name="berth", scoring="spread")
        scheduler = Scheduler(ControllerContext(settings, client, cache, events, lambda: True))
        add(cache.assumptions, LASTING)
        cache.current.set()
        tasks, growth = (
            [asyncio.create_task(each()) for each in (cache.run, events.run, scheduler.lead)],
            Growth(scheduler),
        )
        for number in range(ROUNDS):
            add(cache.assumptions, tenant(number, chance))
            await until(lambda: bound)
            assert bound.pop() == f"t{number}"
            delete(cache.assumptions, tenant(number, chance))
            await events.flush(60)
            growth.note()
        for task in tasks:
            task.cancel()
        return growth.found()

    assert asyncio.run(churn()) == {}


def test_a_queue_that_never_gets_to_its_pods_still_has_those_that_wait():
    growth = Growth(queue := SchedulingQueue("berth"))
    for found in make.typed([make.pod(name, schedulerName="berth") for name in ("failed", "waits")]):
        queue.notice(None, found)
    queue.retry(queue.pop(0), now=0)
    for found in make.typed([make.pod(f"p{number}", schedulerName="berth") for number in range(ROUNDS)]):
        queue.notice(None, found)
        queue.notice(found, None)
        growth.note()
    assert growth.found() == {}
    assert [queue.pop(now) for now in (0, 0, 1, 1)] == ["default/waits", None, "default/failed", None]
