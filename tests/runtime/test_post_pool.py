import asyncio

import pytest
from aiohttp import web

from berth.runtime.client import post_pool
from berth.runtime.client.api import ApiError
from tests.runtime.scripted import refusal, script, serving


def post(answers, times=1, pause=0, **options):
    """The status of each outcome, where 201 is any success; and what the server got, with the client's port."""
    handler, _ = script(*answers)
    seen = []

    async def noting(request):
        port = request.transport.get_extra_info("peername")[1]
        seen.append((port, request.host, request.headers.get("Authorization"), await request.json()))
        return await handler(request)

    async def once(client):
        await asyncio.sleep(pause)
        try:
            await client.post_cheaply("/thing", {"name": "é"})
        except ApiError as error:
            return error.status
        return 201

    async def run():
        async with serving(noting, **options) as client:
            return [await once(client) for _ in range(times)]

    return asyncio.run(run()), seen


def connections(seen):
    return len({port for port, *_ in seen})


async def hang(request):
    await asyncio.Event().wait()


async def hang_up(request):
    request.transport.close()
    return {}


async def gibberish(request):
    request.transport.write(b"SSH-2.0\r\n")
    return {}


async def in_chunks(request):
    response = web.StreamResponse(status=500)
    await response.prepare(request)
    for part in (b'{"code": 403, "mes', b'sage": "no"}'):
        await response.write(part)
    return response


def test_one_connection_carries_answers_of_every_form():
    statuses, seen = post([{}, refusal(409), in_chunks, {}], times=4, user={"token": "secret"})
    assert (statuses, connections(seen), seen[0][2:]) == ([201, 409, 403, 201], 1, ("Bearer secret", {"name": "é"}))


@pytest.mark.parametrize("fault", [hang_up, gibberish])
def test_a_request_without_an_answer_is_not_repeated_and_its_connection_is_not_used_again(fault):
    statuses, seen = post([fault, {}], times=2)
    assert (statuses, len(seen), connections(seen)) == ([0, 201], 2, 2)


def test_a_server_that_never_answers_times_out_inconclusively():
    assert post([hang], timeout=0.05)[0] == [0]


def test_a_connection_that_the_server_ends_or_that_stood_idle_is_replaced(monkeypatch):
    (last := web.json_response({})).force_close()
    statuses, seen = post([last, {}], times=2)
    assert (statuses, connections(seen)) == ([201, 201], 2)
    monkeypatch.setattr(post_pool, "_IDLE_SECONDS", 0.01)
    statuses, seen = post([{}, {}], times=2, pause=0.05)
    assert (statuses, connections(seen)) == ([201, 201], 2)


def test_a_throttled_request_is_repeated():
    statuses, seen = post([refusal(429), {}])
    assert (statuses, len(seen)) == ([201], 2)


def test_a_rotated_token_is_taken_up(tmp_path):
    (token := tmp_path / "token").write_text("old")

    async def rotate(request):
        token.write_text("new")
        return refusal(401)

    statuses, seen = post([rotate, refusal(401), {}, {}], times=2, user={"tokenFile": str(token)})
    assert (statuses, [each[2] for each in seen[-2:]]) == ([201, 201], ["Bearer new", "Bearer new"])


def test_a_proxy_is_not_bypassed():
    statuses, seen = post([{}], as_proxy=True)
    assert (statuses, seen[0][1]) == ([201], "cluster.invalid")
