import asyncio

import pytest

from berth.errors import InputError
from berth.sandbox.load import Loader, read_manifests
from tests.runtime.scripted import refusal, script, serving


def test_a_volume_without_a_spec_is_the_servers_to_refuse():
    async def load():
        async with serving(script(refusal(422))[0]) as client:
            loader = Loader(client)
            await loader.load([{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "bare"}}])
            return loader.refused

    assert [each.object for each in asyncio.run(load())] == ["PersistentVolume/bare"]


def test_a_field_that_cannot_be_read_is_bad_input_even_if_berth_passes_over_it(tmp_path):
    (dump := tmp_path / "dump.json").write_text(
        '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "extra": 1e999}'
    )
    with pytest.raises(InputError, match=r"dump\.json: Node"):
        read_manifests([str(dump)])
