"""A control plane with many nodes, which can be put back to a saved state so that every run starts alike."""

import asyncio
import contextlib
import shutil
import statistics
import tempfile
from pathlib import Path

import msgspec

from benchmarks.synthetic import nodes
from berth.runtime.client.paths import api_path
from berth.sandbox.control_plane import ControlPlane, remove_sandbox
from berth.sandbox.up import client_of

NAMESPACES = [f"team-{number}" for number in range(20)]
# No controller manager is there to lift the taint of a new node, or the finalizer of a claim.
_API_FLAGS = ["--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection"]
_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generateName", "ownerReferences")


async def create(client, found, uids=None):
    """Returns the object's UID. It keeps those of its owners that `uids` names."""
    meta = {key: value for key, value in found["metadata"].items() if key not in _SET_BY_SERVER}
    if uids:
        owners = found["metadata"].get("ownerReferences", ())
        meta["ownerReferences"] = [each | {"uid": uids[each["name"]]} for each in owners if each["name"] in uids]
    path = api_path(found["apiVersion"], found["kind"], meta.get("namespace", ""))
    return msgspec.json.decode(await client.send_cheaply("POST", path, found | {"metadata": meta}))["metadata"]["uid"]


async def create_all(plane, objects, replica_sets):
    """`replica_sets` has the UIDs of those that exist, by name, and gets those of the new ones."""

    async def work(queue):
        for found in queue:
            uid = await create(client, found, replica_sets)
            if found["kind"] == "ReplicaSet":
                replica_sets[found["metadata"]["name"]] = uid

    async with client_of(plane) as client:
        queue = iter(objects)
        await asyncio.gather(*(work(queue) for _ in range(32)))


def _namespaces():
    for name in NAMESPACES:
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def _accounts():
    for name in NAMESPACES:
        yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}


class Rig:
    def __init__(self, folder, node_count):
        self.plane, self.node_count = ControlPlane(folder), node_count
        self.saved = {}  # by state: the UIDs of its ReplicaSets

    def prepare(self, name, *batches, on="nodes"):
        """Saves the state that the batches of objects make, one after another, on top of an earlier state."""
        self.restore(on)
        self.saved[name] = dict(self.saved.get(on, {}))
        for batch in batches:
            asyncio.run(create_all(self.plane, batch, self.saved[name]))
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


def compare(rig, state, contenders, runs):
    """Each contender's measurements, given its number of runs. They take turns, so a slow spell falls on all."""
    results = {name: [] for name in contenders}
    for turn in range(max(runs.values())):
        for name, measure in contenders.items():
            if turn < runs[name]:
                rig.restore(state)
                results[name].append(asyncio.run(measure()))
    return results


def median(runs, column):
    return statistics.median(run[column] for run in runs)


def print_header(*columns):
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def print_row(labels, columns, runs):
    """Prints the medians as a Markdown row. The first also has its range."""
    cells = [_rounded(median(runs, column)) if column in runs[0] else "" for column in columns]
    if len(first := sorted(run[columns[0]] for run in runs)) > 1:
        cells[0] += f" ({_rounded(first[0])} to {_rounded(first[-1])})"
    print(f"| {' | '.join([*labels, *cells])} |", flush=True)


def _rounded(value):
    return f"{value:.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


@contextlib.contextmanager
def running_rig(node_count):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder, "plane"), node_count)
        try:
            rig.prepare("nodes", _namespaces(), _accounts(), nodes(node_count), on=None)
            yield rig
        finally:
            remove_sandbox(rig.plane.folder)
