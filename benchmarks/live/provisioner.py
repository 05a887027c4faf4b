"""Makes a volume for each claim that has a selected node. The real controller manager then binds the two."""

import asyncio
import time

import msgspec

from benchmarks.live.rig import create
from benchmarks.synthetic import ZONES, App
from berth.kube.objects.storage import BIND_COMPLETED, SELECTED_NODE
from berth.runtime.informer.watch import follow


class Provisioner:
    def __init__(self, plane, client, on_bound=None):
        """`on_bound` is a coroutine function, which gets the name of each claim once it is bound."""
        self._plane, self._client, self._on_bound = plane, client, on_bound
        self._served, self._bound = set(), set()
        self.first_selection = None  # the time of it

    async def run(self):
        flags = ["--controllers=persistentvolume-binder-controller", "--leader-elect=false", "--secure-port=0"]
        flags += [f"--kubeconfig={self._plane.kubeconfig}", "--kube-api-qps=5000", "--kube-api-burst=5000"]
        self._plane.processes.start("binder", [self._plane.binaries / "kube-controller-manager", *flags])
        async with asyncio.TaskGroup() as self._tasks:
            await follow(self._client, "/api/v1/persistentvolumeclaims", self)

    def change(self, item, deleted):
        meta = msgspec.json.decode(item)["metadata"]
        annotations = meta.get("annotations", {})
        if self._on_bound and BIND_COMPLETED in annotations and meta["name"] not in self._bound:
            self._bound.add(meta["name"])
            self._tasks.create_task(self._on_bound(meta["name"]))
        if (node := annotations.get(SELECTED_NODE)) and meta["name"] not in self._served:
            self.first_selection = self.first_selection or time.monotonic()
            self._served.add(meta["name"])
            volume = next(App(0).bound_volume(meta["name"], ZONES[int(node.rpartition("-")[2]) % len(ZONES)]))
            volume["spec"]["claimRef"] = {key: meta[key] for key in ("namespace", "name", "uid")}
            self._tasks.create_task(create(self._client, volume | {"status": {}}))

    async def replace(self, items):
        for item in items:
            self.change(item, deleted=False)

    def connected(self, up):
        pass
