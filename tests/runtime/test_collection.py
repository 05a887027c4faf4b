import asyncio

from berth.kube.objects.node import Node
from berth.runtime.runner import _collect_garbage
from tests.builders import cluster_of, node


def test_a_process_that_never_reads_the_nodes_arrays_still_forgets_nodes_that_are_gone(monkeypatch):
    monkeypatch.setattr("berth.runtime.runner._COLLECTION_SECONDS", 0)
    cluster = cluster_of(node("gone"), node("here"))
    cluster.delete(Node, "gone")
    assert cluster.node_info("gone")

    async def run():
        collecting = asyncio.create_task(_collect_garbage(cluster))
        for _ in range(3):
            await asyncio.sleep(0)
        collecting.cancel()

    asyncio.run(run())
    assert cluster.node_info("here") and not cluster.node_info("gone")
