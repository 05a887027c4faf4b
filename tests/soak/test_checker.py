"""Each of the checker's rules can fail, and lets the nearest harmless case pass."""

import asyncio
import subprocess
import sys

import pytest

from tests import builders as make
from tests.fleet import hubs
from tests.nodegroups import machines
from tests.soak.checker import UPDATED_BOOT, Checker, unsettled
from tests.soak.history import Change, History, State, key_of
from tests.soak.probe import filling
from tests.soak.resources import needs

_DISRUPTED = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
NODE = make.node("n", cpu=1, memory="1Gi", room={"pods": 3})
DRIVER, RESTARTING = make.csi_node("n", 2), make.csi_node("n", drivers={})


def gone(found):
    return found | {"gone": True}


def changes(*steps):
    for version, found in enumerate(make.flatten(steps)):
        key = (
            key_of(found) if "Node" in found["kind"] or "namespace" in found["metadata"] else f"default/{key_of(found)}"
        )
        yield Change(version, found["kind"], key, None if "gone" in found else found)


def state_of(*steps):
    state = State()
    for change in changes(*steps):
        state.apply(change)
    return state


def pod(name, on="n", **fields):
    return make.pod(name, on, {"app": "web"}, schedulerName="berth", **fields)


def pods(count, **fields):
    return [pod(f"p{number}", **fields) for number in range(count)]


def evicted(name):
    return pod(name, meta={"deletionTimestamp": "2026-01-01T00:00:00Z"})


def eviction(name):
    return evicted(name) | {"status": {"conditions": [{"type": "Ready", "status": "True"}, _DISRUPTED]}}


def web(replicas):
    return make.workload("Deployment", "web", replicas=replicas)


def plugin(ready):
    return make.csi_plugin("n", ready) | {"spec": pod("plugin", cpu=0)["spec"]}


def booted(cordoned):
    return make.node("n", unschedulable=cordoned, status={"nodeInfo": {"bootID": f"{UPDATED_BOOT}1"}})


def pool(replicas):
    """Its nodes take five disks each."""
    return machines.deployment("g", replicas)


GUARDED = [NODE, make.node("m"), make.budget("web", {"app": "web"}, minAvailable=2), pods(2), pod("far", "m")]
VANISHED = [gone(make.node("m")), gone(pod("far", "m"))]
PLAIN = [make.node("n"), web(4), pods(4)]
CRASHED = [NODE, DRIVER, plugin(True), plugin(False)]
UPDATED = [make.node("n", unschedulable=True), plugin(True), booted(True)]
HISTORIES = {
    "CPU exactly full": ([NODE, pods(2, cpu="500m")], []),
    "too much CPU": ([NODE, pods(2, cpu="501m")], ["resources"]),
    "too much memory": ([NODE, pods(2, memory="600M")], ["resources"]),
    "too many pods": ([NODE, pods(4)], ["resources"]),
    "too much at the pod's level": ([NODE, pods(1, resources={"requests": {"cpu": "2"}})], ["resources"]),
    "CPU that a terminating pod still uses": ([NODE, evicted("old"), pod("new", cpu=1)], ["resources"]),
    "CPU that a deleted pod has freed": ([NODE, pod("old"), gone(pod("old")), pod("new", cpu=1)], []),
    "slots exactly full": ([NODE, DRIVER, pods(2, claims=["c"])], []),
    "too many disks": ([NODE, DRIVER, pods(3, claims=["c"])], ["attach-limit"]),
    "a disk before the driver": ([NODE, pods(1, claims=["c"]), DRIVER], ["attach-limit"]),
    "too many disks while the driver restarts": ([NODE, DRIVER, RESTARTING, pods(3, claims=["c"])], ["attach-limit"]),
    "one eviction at a time": ([GUARDED, evicted("p0"), pod("new", "m"), evicted("p1")], []),
    "two at once": ([GUARDED, evicted("p0"), evicted("p1")], ["budget"]),
    "a deletion that goes round the budget": ([GUARDED, evicted("p0"), gone(pod("p1"))], ["budget"]),
    "a node that vanishes during a drain": ([GUARDED, evicted("p0"), VANISHED], []),
    "a vanished node excuses one pod": ([GUARDED, VANISHED, evicted("p0"), evicted("p1")], ["budget"]),
    "and only until it is replaced": ([GUARDED, VANISHED, pod("new"), evicted("p0"), evicted("p1")], ["budget"]),
    "a reboot during a drain": ([GUARDED, evicted("p0"), pod("far", "m", status={"conditions": []})], []),
    "with no budget, one at a time": ([PLAIN, eviction("p0"), pod("new"), eviction("p1")], []),
    "with no budget, two at once": ([PLAIN, eviction("p0"), eviction("p1")], ["ready-replicas"]),
    "a workload that has shrunk": ([PLAIN, eviction("p0"), web(3), eviction("p1")], []),
    "a quarter of eight": ([make.node("n"), web(8), pods(8), eviction("p0"), eviction("p1")], []),
    "a disk for a crashed driver": ([CRASHED, pods(1, claims=["c"])], ["driver-down"]),
    "a disk once it is back": ([CRASHED, plugin(True), pods(1, claims=["c"])], []),
    "an uncordon on the driver's old status": ([UPDATED, booted(False)], ["uncordoned-early"]),
    "an uncordon once it is back": ([UPDATED, plugin(False), plugin(True), booted(False)], []),
    "a request of 1e2000": ([NODE, pods(1, memory="1e2000")], ["resources"]),
    "enough nodes": ([make.stateful_set("g", 6), pool(0), pool(2)], []),
    "a node bought again": ([make.stateful_set("g", 6), pool(0), pool(2), pool(3)], ["bought-twice"]),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_at_every_moment(name):
    steps, expected = HISTORIES[name]
    assert [each.rule for each in Checker(changes(steps)).violations] == expected


ENDINGS = {
    "all is well": ([NODE, pods(1), make.workload("Deployment", "web", replicas=1)], []),
    "a pod is not bound": ([NODE, pods(1, on=None)], ["pod-waits"]),
    "a pod is stuck": ([NODE, pods(1, status={"conditions": []})], ["pod-waits"]),
    "a pod was never made": ([NODE, pods(1), make.workload("Deployment", "web", replicas=2)], ["pod-waits"]),
    "a cordon": ([make.node("n", unschedulable=True)], ["leak"]),
    "a taint": ([make.node("n", taints=[{"key": "berth.dev/unneeded"}])], ["leak"]),
    "a claim on a node": ([make.node("n", meta={"annotations": {"berth.dev/held-by": "autoscaler"}})], ["leak"]),
    "a node too many": ([make.stateful_set("g", 0), pool(1), make.node("n", labels={"pool": "g"})], ["pool-size"]),
    "an instance is missing": ([hubs.workload()], ["instances"]),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_at_rest(name):
    steps, expected = ENDINGS[name]
    assert [each.rule for each in unsettled(state_of(steps))] == expected


def test_the_probe_leaves_no_slot_or_cpu_free():
    probe = [needs(each) for each in filling(state_of(NODE, DRIVER, pod("p", cpu="300m", claims=["c"])))]
    assert (sum(each["cpu"] for each in probe) * 1000, sum(each["disks"] for each in probe)) == (700, 1)


def test_an_expired_watch_is_owned_up_to():
    class Server:
        async def call(self, *_):
            return {"metadata": {"resourceVersion": "9"}, "items": []}

    history = History(Server())
    assert asyncio.run(history.take("Pod", 5, {"type": "ERROR", "object": {"code": 410}})) == 9
    assert history.gaps == ["Pod, from version 5 to 9"]


def test_it_shares_no_code_with_berth():
    program = "import sys; sys.modules['berth'] = None; import tests.soak.checker"
    subprocess.run([sys.executable, "-c", program], cwd=make.EXAMPLES.parent, check=True)
