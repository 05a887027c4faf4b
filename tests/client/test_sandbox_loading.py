import asyncio

from berth.sandbox.load import Loader
from tests.client.scripted import refusal, script, serving


def test_a_volume_without_a_spec_is_the_servers_to_refuse():
    async def load():
        async with serving(script(refusal(422))[0]) as client:
            loader = Loader(client)
            await loader.load([{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "bare"}}])
            return loader.refused

    assert [each.object for each in asyncio.run(load())] == ["PersistentVolume/bare"]
