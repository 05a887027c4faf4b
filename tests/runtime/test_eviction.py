import asyncio

import pytest

from berth.runtime.client.api import ApiError
from berth.runtime.eviction import evict
from tests import builders as make
from tests.runtime.scripted import refusal, script, serving


@pytest.mark.parametrize(
    ("metadata", "was_made"),
    [
        pytest.param({"uid": "u", "deletionTimestamp": "2026-01-01T00:00:00Z"}, True, id="it is terminating"),
        pytest.param(None, True, id="it is gone"),
        pytest.param({"uid": "other"}, True, id="it has been replaced"),
        pytest.param({"uid": "u"}, False, id="it is still there"),
    ],
)
def test_after_a_server_error_the_pod_shows_whether_it_was_evicted(metadata, was_made):
    handler, _ = script(refusal(500), {"metadata": metadata} if metadata else refusal(404))
    (pod,) = make.typed([make.pod("p", meta={"uid": "u"})])

    async def run():
        async with serving(handler) as client:
            try:
                await evict(client, pod)
            except ApiError:
                return False
            return True

    assert asyncio.run(run()) == was_made
