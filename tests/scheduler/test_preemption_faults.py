"""The scheduler's loop preempts against a server that fails on cue, and a watch that the test feeds."""

import asyncio
from contextlib import asynccontextmanager
from inspect import isfunction
from types import SimpleNamespace

import pytest
from aiohttp import web

from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.runtime.controller import ControllerContext
from berth.runtime.informer.cache import InformerCache
from berth.scheduler.live.controller import Scheduler
from tests.builders import node, pod, typed
from tests.runtime.scripted import refusal, serving

REPORT = "PATCH urgent/status"


def urgent(version="1"):
    return pod("urgent", cpu=2, priority=10, meta={"uid": "urgent", "resourceVersion": version}, schedulerName="berth")


def full_node(name, priority, *victims):
    return *(pod(each, name, cpu=2 // len(victims), priority=priority, meta={"uid": each}) for each in victims), node(
        name, 2
    )


class Scene:
    """`answers` has, for a request, the answer to its next occurrence, or a future of it. Any other succeeds.

    A function in place of an answer makes one for every occurrence.
    """

    def __init__(self, answers):
        self.answers, self.requests, self.nominations, self.preempted = answers, [], [], []
        self.way_is_clear = asyncio.Event()

    async def handle(self, request):
        is_dry_run = b'"dryRun":["All"]' in await request.read() or request.query.get("dryRun") == "All"
        method = "DRY-RUN" if is_dry_run else request.method
        self.requests.append(line := f"{method} {request.path.partition('/pods/')[2]}")
        if line == REPORT:
            self.nominations.append((await request.json())["status"]["nominatedNodeName"])
        answer = self.answers[line]() if isfunction(self.answers.get(line)) else self.answers.pop(line, None)
        answer = await answer if asyncio.isfuture(answer) else answer
        if answer == "lost":
            request.transport.abort()
        return answer if isinstance(answer, web.Response) else web.json_response({})

    def record(self, about, reason, *_, **__):
        self.preempted += [about.name] if reason == "Preempted" else []

    def show(self, *objects):
        for found in typed(*objects):
            self.cache.assumptions.observe(type(found), found.key, found)

    async def until(self, line, times=1):
        while self.requests.count(line) < times:
            await asyncio.sleep(0.005)

    async def deleted(self):
        await asyncio.sleep(0.1)  # ten backoffs
        return [each.removeprefix("DELETE ") for each in self.requests if each.startswith("DELETE")]


@asynccontextmanager
async def scheduling(answers, *objects):
    scene = Scene(answers)
    async with serving(scene.handle) as client, asyncio.timeout(60):
        scene.cache = InformerCache(client, [Node, Pod])
        scene.show(urgent(), *objects)
        scene.cache.current.set()
        settings = SimpleNamespace(scheduler_name="berth", scoring="spread")
        leading = asyncio.create_task(
            Scheduler(ControllerContext(settings, client, scene.cache, scene, lambda: True)).lead()
        )
        yield scene
        assert not leading.done()
        leading.cancel()
        await asyncio.wait([leading])


@pytest.fixture(autouse=True)
def short_backoffs(monkeypatch):
    monkeypatch.setattr("berth.scheduling.queue._LONGEST_BACKOFF", 0.01)
    monkeypatch.setattr("berth.runtime.client.api._LONGEST_PAUSE", 0.01)


async def queue_a_preemption_behind_the_report(scene):
    await scene.until(REPORT)
    scene.show(*full_node("first", 5, "a"))
    while not scene.cache.cluster.get(Pod, "default/urgent").nominated_node:
        await asyncio.sleep(0.005)


def test_a_failed_report_ahead_of_a_preemption_brings_no_second_set_of_victims():
    async def run():
        async with scheduling({REPORT: (answer := asyncio.Future())}) as scene:
            await queue_a_preemption_behind_the_report(scene)
            scene.show(*full_node("cheaper", 1, "b"))
            answer.set_result(refusal(500))
            await scene.until("DELETE a")
            return await scene.deleted()

    assert asyncio.run(run()) == ["a"]


def test_the_sight_of_an_earlier_report_does_not_end_a_nomination():
    async def run():
        async with scheduling({REPORT: (answer := asyncio.Future())}) as scene:
            await queue_a_preemption_behind_the_report(scene)
            scene.show(urgent(version="2"), *full_node("cheaper", 1, "b"))
            await asyncio.sleep(0.05)
            answer.set_result(None)
            await scene.until("DELETE a")
            return await scene.deleted(), set(scene.nominations[1:])

    assert asyncio.run(run()) == (["a"], {"first"})


def test_a_failed_preemption_does_not_end_the_one_queued_behind_it():
    async def run():
        async with scheduling({REPORT: (answer := asyncio.Future())}, *full_node("old", 5, "gone")) as scene:
            await scene.until(REPORT)
            scene.cache.assumptions.observe(Node, "old", None)
            scene.cache.assumptions.observe(Pod, "default/gone", None)
            scene.show(*full_node("first", 5, "a"))
            while scene.cache.cluster.get(Pod, "default/urgent").nominated_node != "first":
                await asyncio.sleep(0.005)
            scene.show(*full_node("cheaper", 1, "b"))
            answer.set_result(refusal(500))
            await scene.until("DELETE a")
            return await scene.deleted()

    assert asyncio.run(run()) == ["a"]


def test_a_preemption_that_fails_halfway_goes_on_once_the_deleted_victims_have_gone():
    async def run():
        async with scheduling({"PATCH b/status": (answer := asyncio.Future())}, *full_node("n", 5, "a", "b")) as scene:
            await scene.until("PATCH b/status")
            scene.show(*full_node("cheaper", 1, "c"))
            answer.set_result(refusal(500))
            meanwhile = await scene.deleted()
            scene.cache.assumptions.observe(Node, "cheaper", None)
            scene.cache.assumptions.observe(Pod, "default/a", None)
            await scene.until("DELETE b")
            return meanwhile, await scene.deleted()

    assert asyncio.run(run()) == (["a"], ["a", "b"])


def stored(**metadata):
    return web.json_response({"metadata": {"uid": "a"} | metadata, "spec": {"nodeName": "n"}})


@pytest.mark.parametrize("failure", [lambda: "lost", lambda: refusal(504)], ids=["no answer", "timed out"])
@pytest.mark.parametrize(
    "afterwards",
    [lambda: stored(deletionTimestamp="2026-01-01T00:00:00Z"), lambda: refusal(404), lambda: stored(uid="next")],
    ids=["terminating", "gone", "replaced"],
)
def test_a_deletion_whose_answer_is_lost_gets_its_event_and_no_second_victim(failure, afterwards):
    async def run():
        answers = {"DELETE a": (answer := asyncio.Future()), "GET a": afterwards()}
        async with scheduling(answers, *full_node("n", 5, "a")) as scene:
            await scene.until("DELETE a")
            scene.show(*full_node("cheaper", 1, "b"))
            answer.set_result(failure())
            while not scene.preempted:
                await asyncio.sleep(0.005)
            return await scene.deleted(), scene.preempted

    assert asyncio.run(run()) == (["a"], ["a"])


def test_a_deletion_that_never_arrived_is_sent_again_and_gets_one_event():
    async def run():
        async with scheduling({"DELETE a": "lost", "GET a": stored()}, *full_node("n", 5, "a")) as scene:
            while scene.requests.count("DELETE a") < 2 or not scene.preempted:
                await asyncio.sleep(0.005)
            return await scene.deleted(), scene.preempted

    assert asyncio.run(run()) == (["a", "a"], ["a"])


def proxy_timeout():
    return web.Response(status=504, text='Delete "/api/v1/namespaces/cert-manager/pods/cert-manager-webhook-0": EOF')


@pytest.mark.parametrize(
    "failure",
    [lambda: "lost", lambda: refusal(500), proxy_timeout],
    ids=["no answer", "server error", "error that names a webhook's pod"],
)
def test_a_deletion_that_lands_late_gets_its_event_and_no_second_victim(failure):
    async def run():
        answers = {"DELETE a": (answer := asyncio.Future()), "GET a": lambda: stored()}
        async with scheduling(answers, *full_node("n", 5, "a")) as scene:
            await scene.until("DELETE a")
            scene.show(*full_node("cheaper", 1, "b"))
            answers["DELETE a"] = failure
            answer.set_result(failure())
            meanwhile = set(await scene.deleted())
            answers["GET a"] = refusal(404)
            while not scene.preempted:
                await asyncio.sleep(0.005)
            return meanwhile, set(await scene.deleted()), scene.preempted

    assert asyncio.run(run()) == ({"a"}, {"a"}, ["a"])


def test_pods_that_share_a_victim_are_bound_elsewhere_while_its_deletion_gets_no_answer():
    async def run():
        second = pod("second", cpu=2, priority=10, meta={"uid": "second"}, schedulerName="berth")
        answers = {"DELETE a": lambda: refusal(504), "GET a": lambda: stored()}
        async with scheduling(answers, second, node("n", 4), pod("a", "n", cpu=4, meta={"uid": "a"})) as scene:
            await scene.until("DELETE a", times=4)
            scene.show(node("empty", 4))
            await scene.until("POST urgent/binding")
            await scene.until("POST second/binding")
            return await scene.deleted() == await scene.deleted(), scene.preempted

    assert asyncio.run(run()) == (True, [])


@pytest.mark.parametrize(
    "second_mark, second_deletion, is_seen_gone",
    [(None, 504, True), (None, None, True), (404, None, False)],
    ids=["neither is answered", "the second is carried out", "the second finds it gone"],
)
def test_a_victim_of_two_pods_gets_one_event_after_a_deletion_with_no_answer(
    second_mark, second_deletion, is_seen_gone
):
    def in_turn(*codes):
        answers = iter([code and refusal(code) for code in codes])
        return lambda: next(answers, None)

    async def run():
        second = pod("second", cpu=2, priority=10, meta={"uid": "second"}, schedulerName="berth")
        may_answer = asyncio.Event()

        async def gone():
            await may_answer.wait()
            return refusal(404)

        answers = {
            "PATCH a/status": in_turn(None, second_mark),
            "DELETE a": in_turn(504, second_deletion),
            "GET a": lambda: asyncio.ensure_future(gone()),
        }
        async with scheduling(answers, second, node("n", 4), pod("a", "n", cpu=4, meta={"uid": "a"})) as scene:
            await scene.until("PATCH a/status", times=2)
            await scene.deleted()
            if is_seen_gone:
                scene.cache.assumptions.observe(Pod, "default/a", None)
            may_answer.set()
            await scene.deleted()
            scene.cache.assumptions.observe(Pod, "default/a", None)
            await scene.until("POST urgent/binding")
            await scene.until("POST second/binding")
            return scene.preempted

    assert asyncio.run(run()) == ["a"]


def failed_webhook():
    message = 'Internal error occurred: failed calling webhook "keep.example.com": connection refused'
    return web.json_response({"code": 500, "message": message}, status=500)


DENIALS = pytest.mark.parametrize(
    "denial", [lambda: refusal(403), lambda: refusal(422), failed_webhook], ids=["403", "422", "webhook down"]
)


def denying(name, denial):
    return {f"DELETE {name}": denial, f"DRY-RUN {name}": denial, f"GET {name}": lambda: stored(uid=name)}


@DENIALS
@pytest.mark.parametrize("request_line", ["PATCH a/status", "DELETE a"])
def test_a_victim_whose_deletion_is_denied_gives_way_to_one_on_another_node(request_line, denial):
    async def run():
        answers = {request_line: denial, "GET a": lambda: stored()}
        async with scheduling(answers, *full_node("n", 1, "a"), *full_node("other", 5, "b")) as scene:
            await scene.until("DELETE b")
            await scene.deleted()
            return scene.requests.count(request_line), scene.preempted, scene.nominations[-1]

    assert asyncio.run(run()) == (1, ["b"], "other")


def test_a_victim_whose_deletion_is_denied_gives_way_to_another_on_its_node():
    async def run():
        running = [pod(name, "n", cpu=2, priority=rank, meta={"uid": name}) for rank, name in enumerate("abc")]
        async with scheduling(denying("a", lambda: refusal(403)), node("n", 6), *running) as scene:
            await scene.until("DELETE b")
            return await scene.deleted(), scene.preempted

    assert asyncio.run(run()) == (["a", "b"], ["b"])


@DENIALS
@pytest.mark.parametrize("kept", "ab")
def test_no_victim_is_deleted_on_a_node_where_another_may_not_be(kept, denial):
    async def run():
        answers = denying(kept, denial)
        async with scheduling(answers, *full_node("n", 5, "a", "b")) as scene:
            while len(scene.nominations) < 3:
                await asyncio.sleep(0.005)
            meanwhile = list(scene.preempted)
            answers.clear()
            while len(scene.preempted) < 2:
                await asyncio.sleep(0.005)
            return meanwhile, scene.preempted

    assert asyncio.run(run()) == ([], ["a", "b"])


@DENIALS
@pytest.mark.parametrize("kept", "ab")
def test_no_victim_is_deleted_on_a_node_where_another_may_not_be_marked(kept, denial):
    async def run():
        answers = {f"{method} {kept}/status": denial for method in ("PATCH", "DRY-RUN")}
        answers[f"GET {kept}"] = lambda: stored(uid=kept)
        async with scheduling(answers, *full_node("n", 1, "a", "b"), *full_node("other", 5, "c")) as scene:
            while not scene.preempted:
                await asyncio.sleep(0.005)
            return await scene.deleted(), "PATCH b/status" in scene.requests

    assert asyncio.run(run()) == (["c"], False)


def test_a_single_victim_needs_no_dry_run():
    async def run():
        async with scheduling({}, *full_node("n", 5, "a")) as scene:
            await scene.until("DELETE a")
            return [each for each in scene.requests if each != REPORT]

    assert asyncio.run(run()) == ["PATCH a/status", "DELETE a"]


def test_a_denied_victim_that_leaves_after_all_spares_the_others():
    async def run():
        answers = {"DELETE a": (answer := asyncio.Future())}
        async with scheduling(answers, *full_node("n", 1, "a"), *full_node("other", 5, "b")) as scene:
            await scene.until("DELETE a")
            scene.show(pod("a", "n", cpu=2, priority=1, meta={"uid": "a", "deletionTimestamp": "2026-01-01T00:00:00Z"}))
            answer.set_result(refusal(403))
            await scene.until(REPORT, times=2)
            return await scene.deleted()

    assert asyncio.run(run()) == ["a"]


@pytest.mark.parametrize("request_line", ["PATCH a/status", "DELETE a"])
@pytest.mark.parametrize("code", [403, 409, 422])  # a ValidatingAdmissionPolicy denies with 422 by default
def test_a_victim_whose_deletion_is_denied_is_not_taken_for_gone(request_line, code):
    async def run():
        async with scheduling({request_line: refusal(code), "GET a": stored()}, *full_node("n", 5, "a")) as scene:
            while not scene.preempted:
                await asyncio.sleep(0.005)
            return scene.requests.count(request_line), scene.preempted

    assert asyncio.run(run()) == (2, ["a"])


@pytest.mark.parametrize("request_line, code", [("PATCH a/status", 422), ("DELETE a", 409), ("DELETE a", 404)])
def test_a_victim_that_was_replaced_or_has_gone_is_passed_over(request_line, code):
    async def run():
        answers = {request_line: refusal(code), "GET a": stored(uid="next")}
        async with scheduling(answers, *full_node("n", 5, "a", "b")) as scene:
            while not scene.preempted:
                await asyncio.sleep(0.005)
            return scene.requests.count(request_line), scene.preempted

    assert asyncio.run(run()) == (1, ["b"])


@pytest.mark.parametrize(
    "later",
    [{"meta": {"uid": "a"}, "status": {"phase": "Succeeded"}}, {"meta": {"uid": "next"}}],
    ids=["finished", "replaced"],
)
def test_a_victim_that_has_left_by_itself_is_neither_marked_nor_deleted(later):
    async def run():
        async with scheduling({REPORT: (answer := asyncio.Future())}, *full_node("n", 5, "a", "b")) as scene:
            await scene.until(REPORT)
            scene.show(pod("a", "n", cpu=0, priority=5, **later))
            answer.set_result(None)
            await scene.until("DELETE b")
            return "PATCH a/status" in scene.requests, await scene.deleted()

    assert asyncio.run(run()) == (False, ["b"])
