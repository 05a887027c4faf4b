"""A control plane with many nodes, which can be put back to a saved state so that every run starts alike."""

import asyncio
import contextlib
import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.synthetic import nodes
from berth.runtime.client.paths import api_path
from berth.sandbox.control_plane import ControlPlane, remove_sandbox
from berth.sandbox.up import client_of

NAMESPACES = [f"team-{number}" for number in range(20)]
# No controller manager is there to lift the taint of a new node, or the finalizer of a claim.
_API_FLAGS = ["--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection"]
_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generateName", "ownerReferences")


async def create(client, found):
    meta = {key: value for key, value in found["metadata"].items() if key not in _SET_BY_SERVER}
    path = api_path(found["apiVersion"], found["kind"], meta.get("namespace", ""))
    await client.request("POST", path, found | {"metadata": meta})
    if found.get("status", {}).get("phase") == "Bound":
        await client.patch(f"{path}/{meta['name']}/status", {"status": found["status"]})


async def create_all(plane, objects):
    async def work(queue):
        for found in queue:
            await create(client, found)

    async with client_of(plane) as client:
        queue = iter(objects)
        await asyncio.gather(*(work(queue) for _ in range(16)))


def _namespaces():
    for name in NAMESPACES:
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def _accounts():
    for name in NAMESPACES:
        yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}


class Rig:
    def __init__(self, folder, node_count):
        self.plane, self.node_count = ControlPlane(folder), node_count

    def prepare(self, name, *batches, on="nodes"):
        """Saves the state that the batches of objects make, one after another, on top of an earlier state."""
        self.restore(on)
        for batch in batches:
            asyncio.run(create_all(self.plane, batch))
        self.plane.processes.stop("kube-apiserver")
        etcd = self.plane.processes.running("etcd")
        etcd.terminate()
        etcd.wait()
        shutil.rmtree(self.plane.folder / f"saved-{name}", ignore_errors=True)
        (self.plane.folder / "etcd").rename(self.plane.folder / f"saved-{name}")

    def restore(self, name):
        plane = self.plane
        for program in plane.processes.names():
            plane.processes.stop(program)
        shutil.rmtree(plane.folder / "etcd", ignore_errors=True)
        if name:
            shutil.copytree(plane.folder / f"saved-{name}", plane.folder / "etcd")
        plane.start_etcd()
        plane.start_api_server(_API_FLAGS)

    def cpu_seconds(self, *programs):
        return sum(sum(self.plane.processes.running(program).cpu_times()[:2]) for program in programs)

    def peak_mebibytes(self, program):
        status = Path(f"/proc/{self.plane.processes.running(program).pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    async def quiet(self):
        """Returns once every program has finished starting."""
        programs, before = self.plane.processes.names(), -1
        while (used := self.cpu_seconds(*programs)) - before > 0.15:
            before = used
            await asyncio.sleep(1)


def compare(rig, title, state, contenders, runs):
    """Takes turns, so that a slow spell of the machine falls on all of them."""
    results = {name: [] for name in contenders}
    for _ in range(runs):
        for name, measure in contenders.items():
            rig.restore(state)
            results[name].append(asyncio.run(measure()))
    print(title)
    for name, found in results.items():
        columns = {key: [run[key] for run in found] for key in found[0]}
        first = next(iter(columns.values()))
        medians = ", ".join(f"{key} {statistics.median(values):.4g}" for key, values in columns.items())
        print(f"  {name:15}{medians}; the first from {min(first):.4g} to {max(first):.4g}", flush=True)


@contextlib.contextmanager
def running_rig(node_count):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder, "plane"), node_count)
        try:
            rig.prepare("nodes", _namespaces(), _accounts(), nodes(node_count), on=None)
            yield rig
        finally:
            remove_sandbox(rig.plane.folder)
