import asyncio
from types import SimpleNamespace

from aiohttp import web

from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.runtime.controller import ControllerContext
from berth.runtime.events import Recorder
from berth.runtime.informer.cache import InformerCache
from berth.scheduler.live.backpressure import Backpressure
from berth.scheduler.live.controller import Scheduler
from berth.scheduler.live.evictor import Evictor
from berth.scheduling.engine import evaluate
from berth.scheduling.victims import Eviction
from tests.builders import budget, node, pod, typed
from tests.runtime.scripted import refusal, script, serving


def evicting(answers, work):
    """Runs `work` with a function that evicts pods a and b. Returns its result and the requests."""
    handler, seen = script(*answers)

    async def run():
        async with serving(handler) as client:
            cache = InformerCache(client, [Node, Pod])
            urgent, *victims = typed(pod("urgent"), *(pod(name, on="n", meta={"uid": name}) for name in "ab"))
            for victim in victims:
                cache.cluster.upsert(victim)
            evictor = Evictor(ControllerContext(None, client, cache, Recorder(client, "test"), lambda: True))
            return await work(
                lambda may_go_on=lambda: True: evictor.evict(urgent, Eviction("n", victims, 0), may_go_on)
            )

    return asyncio.run(run()), [f"{each.method} {each.path.partition('/pods/')[2]}" for each in seen]


DRY_RUNS = ["PATCH b/status", "DELETE b"]
BOTH = ["PATCH a/status", "DELETE a", "PATCH b/status", "DELETE b"]


def test_a_victim_of_two_pods_is_deleted_once():
    results, requests = evicting([{}] * 8, lambda evict: asyncio.gather(evict(), evict()))
    assert (results, sorted(requests)) == ([True, True], sorted([*DRY_RUNS, *DRY_RUNS, *BOTH]))


def test_the_second_pod_deletes_a_victim_that_the_first_could_not():
    refusals = [refusal(403)]

    async def refuse_the_first_mark(request):
        return refusals.pop() if refusals and request.path.endswith("/a/status") else {}

    results, requests = evicting(
        [refuse_the_first_mark] * 9, lambda evict: asyncio.gather(evict(), evict(), return_exceptions=True)
    )
    assert {getattr(each, "status", each) for each in results} == {403, True}
    assert sorted(requests) == sorted([*DRY_RUNS, *DRY_RUNS, "PATCH a/status", *BOTH])


def test_no_more_victims_are_deleted_once_the_pod_waits_no_more():
    stopped = evicting([{}] * 4, lambda evict: evict(iter([True, True, False]).__next__))
    assert stopped == (False, [*DRY_RUNS, *BOTH[:2]])


def test_a_victim_counts_against_its_budget_until_it_has_gone():
    cache, guarded = InformerCache(None, [Node, Pod]), {"app": "guarded"}
    running = [pod("a", "a", guarded, cpu=1), pod("b", "b", guarded, cpu=1), pod("c", "c", cpu=1, priority=5)]
    allowing_one = budget("pdb", guarded, {"disruptionsAllowed": 1}, minAvailable=1)
    for found in typed(*(node(name, 1) for name in "abc"), *running, allowing_one):
        cache.cluster.upsert(found)
    evictor = Evictor(ControllerContext(None, None, cache, None, lambda: True))

    def choice_for(name):
        (urgent,) = typed(pod(name, cpu=1, priority=10, meta={"uid": name}))
        return evictor.choose(evaluate(cache.cluster, urgent))

    first = choice_for("first")
    assert (first.node, choice_for("second").node) == ("a", "c")
    cache.cluster.delete(Pod, "default/a")
    evictor.notice(*first.victims)
    assert choice_for("third").node == "b"


def test_preemptions_that_hang_hold_events_but_do_not_stop_decisions(monkeypatch):
    monkeypatch.setattr("berth.scheduler.live.backpressure._LONGEST_PAUSE", 0.01)

    async def run():
        may_send_events = asyncio.Event()
        backpressure = Backpressure(may_send_events)
        backpressure.count_preempting(1000)
        await backpressure.until_may_decide()
        assert not may_send_events.is_set()
        backpressure.count_preempting(-1000)
        assert may_send_events.is_set()

    asyncio.run(run())


def test_events_are_not_held_for_a_preemption_that_was_cancelled_behind_an_earlier_write():
    async def run():
        asked, ended = asyncio.Event(), asyncio.Event()

        async def hang(_):
            asked.set()
            await ended.wait()
            return web.json_response({})

        async with serving(hang) as client, asyncio.timeout(60):
            cache, events = InformerCache(client, [Node, Pod]), Recorder(client, "test")
            waiting = pod("urgent", cpu=1, priority=10, meta={"uid": "1"}, schedulerName="berth")
            urgent, *later = typed(waiting, pod("victim", "n", cpu=1, meta={"uid": "2"}), node("n", 1))
            cache.assumptions.observe(Pod, urgent.key, urgent)
            cache.current.set()
            settings = SimpleNamespace(scheduler_name="berth", scoring="spread")
            context = ControllerContext(settings, client, cache, events, lambda: True)
            leading = asyncio.create_task(Scheduler(context).lead())
            await asked.wait()
            for found in later:
                cache.assumptions.observe(type(found), found.key, found)
            while events.way_is_clear.is_set():
                await asyncio.sleep(0.01)
            leading.cancel()
            await asyncio.wait([leading])
            ended.set()
            return cache.cluster.get(Pod, urgent.key).nominated_node, events.way_is_clear.is_set()

    assert asyncio.run(run()) == ("n", True)
