"""Scales workloads up and down, at times past what their nodes can fit."""

import asyncio

from tests.fleet.hubs import TEAM
from tests.soak.checker import disks_wanted, pool_unsettled
from tests.soak.resources import is_healthy, node_of
from tests.soak.server import path_of

# The first size of each is small enough for a node to be drained, and the last does not fit.
_SIZES = {
    path_of("Deployment", "scratch-own", "default"): (1, 0, 2, 3, 8),
    path_of("Deployment", "scratch-stock", "default"): (1, 0, 2, 3, 8),
    path_of("Deployment", "batch", "default"): (2, 0, 1, 4, 13),
    path_of("FleetWorkload", "shop", TEAM): (1, 2, 3),
}


class Churn:
    def __init__(self, server, state):
        self._server, self._state = server, state

    async def scale_at_random(self, chance):
        while True:
            path = chance.choice(list(_SIZES))
            await self._scale(path, chance.choice(_SIZES[path]))
            await asyncio.sleep(chance.uniform(0.5, 2))

    async def scale_to_fit(self):
        for path, sizes in _SIZES.items():
            await self._scale(path, sizes[0])

    async def scale_up_and_down(self, pool, chance):
        """Resizes the pool's StatefulSet each time the pool has settled, so the nodes that it needs are known."""
        while True:
            for least, most in ((1, 2), (3, 7)):
                while not self._has_settled(pool):
                    await asyncio.sleep(0.5)
                size = chance.randint(least, most)
                await self._scale(path_of("StatefulSet", pool, "default"), size)
                while self._state["StatefulSet"][f"default/{pool}"]["spec"]["replicas"] != size:
                    await asyncio.sleep(0.5)

    def _has_settled(self, name):
        state = self._state
        pool = state["MachineDeployment"][f"default/{name}"]
        pods = [is_healthy(pod) for key, pod in state["Pod"].items() if key.startswith(f"default/{name}-")]
        disks = sum(each["spec"]["nodeName"].startswith(name) for each in state["VolumeAttachment"].values())
        return all(pods) and len(pods) == disks == disks_wanted(state, pool) and not pool_unsettled(state, pool)

    async def collect_orphans(self):
        """Deletes the pods of deleted nodes, as the controller manager would a minute later."""
        while True:
            await asyncio.sleep(0.5)
            for pod in list(self._state["Pod"].values()):
                node, meta = node_of(pod), pod["metadata"]
                if node and node not in self._state["Node"] and await self._is_gone(node):
                    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
                    await self._server.call("DELETE", path_of("Pod", meta["name"], meta["namespace"]), options)

    async def _is_gone(self, node):
        return await self._server.call("GET", path_of("Node", node)) is None

    async def _scale(self, path, replicas):
        await self._server.call("PATCH", path, {"spec": {"replicas": replicas}})
