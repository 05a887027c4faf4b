import asyncio

import pytest
from aiohttp import web

from berth.runtime.client.api import ApiError, backoff
from berth.runtime.informer.watch import follow, list_all
from tests.runtime.scripted import events, refusal, script, serving, status


def call(answers, method="GET", **options):
    """The outcome, and the requests that it took."""
    handler, seen = script(*answers)

    async def run():
        async with serving(handler, **options) as client:
            try:
                return await client.request(method, "/thing")
            except ApiError as error:
                return error

    return asyncio.run(run()), seen


async def hang(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("method", "first", "requests"),
    [
        pytest.param("GET", 503, 2, id="a read is repeated after a server error"),
        pytest.param("POST", 429, 2, id="a throttled write is repeated"),
        pytest.param("POST", 500, 1, id="a write that may have happened is not"),
        pytest.param("GET", 403, 1, id="a refusal is final"),
    ],
)
def test_retries(method, first, requests):
    assert len(call([refusal(first), {}], method)[1]) == requests


def test_a_missing_right_is_final_unless_the_server_has_just_been_away():
    def denied():
        return refusal(403, message='nodes is forbidden: User "berth" cannot list resource "nodes"')

    async def cut_short(request):
        response = web.StreamResponse(headers={"Content-Length": "9"})
        await response.prepare(request)
        request.transport.close()
        return response

    assert (call([denied()])[0].status, call([cut_short, denied(), {}])[0]) == (403, b"{}")


def test_a_budget_that_refuses_an_eviction_is_not_throttling():
    error, seen = call([refusal(429, details={"causes": [{"reason": "DisruptionBudget"}]})], "POST")
    assert (error.status, len(seen)) == (429, 1)


def test_retry_after_sets_the_least_pause():
    error, _ = call([refusal(500, {"Retry-After": "7"})], "POST")
    assert (backoff(1, error), backoff(1) <= 0.2, backoff(1000) <= 5) == (7, True, True)


def test_a_server_that_never_answers_times_out_inconclusively():
    error, _ = call([hang], "POST", timeout=0.05)
    assert (error.status, error.inconclusive, "timed out" in str(error)) == (0, True, True)


def test_a_proxy_error_page_is_reported_as_text():
    assert str(call([web.Response(status=407, text="<h1>Log in</h1>")])[0]) == "HTTP 407: <h1>Log in</h1>"


def test_a_401_reloads_the_credentials_once(tmp_path):
    (token := tmp_path / "token").write_text("old")

    async def rotate(request):
        token.write_text("new")
        return refusal(401)

    error, seen = call([rotate, refusal(401)], user={"tokenFile": str(token)})
    assert (error.status, [request.headers["Authorization"] for request in seen]) == (401, ["Bearer old", "Bearer new"])


def test_requests_go_through_the_proxy():
    body, seen = call([{}], as_proxy=True)
    assert (body, seen[0].host) == (b"{}", "cluster.invalid")


def item(version):
    return {"metadata": {"resourceVersion": version}}


def page(version, count, more=""):
    return {"metadata": {"resourceVersion": version, "continue": more}, "items": [item(version)] * count}


def test_a_list_whose_pages_expire_starts_again_in_one_piece():
    handler, seen = script(page("1", 2, more="next"), refusal(410), page("9", 3))

    async def run():
        async with serving(handler) as client:
            return await list_all(client, "/things", page_size=2)

    items, version = asyncio.run(run())
    assert (len(items), version) == (3, "9")
    assert [dict(request.query) for request in seen] == [{"limit": "2"}, {"limit": "2", "continue": "next"}, {}]


def test_a_watch_resumes_from_its_last_event_or_bookmark_and_lists_again_when_it_has_expired():
    log, done = [], asyncio.Event()

    class Sink:
        async def replace(self, items):
            log.append(f"{len(items)} listed")

        def change(self, item, deleted):
            log.append("deleted" if deleted else "changed")

        def connected(self, up):
            log.extend([] if up else ["down"])

    async def cut_mid_event(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b'{"type": "ADDED", "object": {"meta')
        request.transport.close()
        return response

    async def finish(request):
        done.set()
        return await hang(request)

    handler, seen = script(
        page("1", 2),
        events(("ADDED", item("2")), ("BOOKMARK", item("5"))),
        cut_mid_event,
        events(("DELETED", item("6")), ("ERROR", status(410))),
        page("20", 1),
        finish,
    )

    async def run():
        async with serving(handler) as client:
            task = asyncio.create_task(follow(client, "/things", Sink()))
            await done.wait()
            task.cancel()

    asyncio.run(run())
    assert [request.query.get("resourceVersion") for request in seen] == [None, "1", "5", "5", None, "20"]
    assert seen[1].query["allowWatchBookmarks"] == "true"
    assert log == ["2 listed", "changed", "down", "deleted", "down", "1 listed"]
