"""A whole upgrade under the real disruption controller, killed halfway and resumed."""

import json
import shlex
import sys
from collections import Counter
from pathlib import Path

from berth.sandbox.settings import Delays
from tests import builders as make
from tests.api import Watch, eventually
from tests.live import upgrading as up
from tests.live.stage import burst, csi_node


def test_a_run_that_is_killed_and_resumed_updates_every_drainable_node_while_empty(stage):
    names = [f"n{number}" for number in range(8)]
    nodes = [csi_node(name, 5, labels={"pool": "main"}) for name in names] + up.pool("main", 1, unschedulable=True)
    api = stage.up(nodes, make.storage_class(), make.workload("DaemonSet", "agent"), delays=Delays(1, 1, 0.1, 0.5))
    eventually(lambda: len(api.list("CSINode")) == 9 and list(stage.taints()) == ["main-0"])
    database = [burst("db", 3, terminationGracePeriodSeconds=1), make.budget("db", {"app": "db"}, maxUnavailable=1)]
    api.create(up.deployment("web", 8, maxUnavailable="25%"), up.deployment("lonely", 1, minAvailable=1), database)
    least = {"web": 8, "db": 3, "lonely": 1}
    for app, count in least.items():
        up.await_running(stage, app, count)
    (guarded,), most_cordoned, log = up.nodes_of(stage, "lonely"), 0, stage.folder / "reboots"
    gate, reboot = stage.folder / "gate", [sys.executable, Path(__file__).with_name("reboot.py")]
    script = shlex.join(map(str, [*reboot, stage.plane.binaries / "kubectl", stage.plane.kubeconfig, log, gate]))
    flags = ["--updater", "exec", "--exec", script, "--max-unavailable", "3"]
    pod_watch, node_watch = Watch(api, "Pod"), Watch(api, "Node")

    def watch(client):
        nonlocal most_cordoned
        for pods in pod_watch.states(client):
            ready = Counter(pod["metadata"]["labels"]["app"] for pod in pods if up.is_ready(pod))
            least.update({app: min(count, ready[app]) for app, count in least.items()})
        for nodes in node_watch.states(client):
            most_cordoned = max(most_cordoned, sum("unschedulable" in node["spec"] for node in nodes))

    with up.meanwhile(stage, watch):
        first = up.start(stage, "june", *flags)
        eventually(lambda: len(log.read_text().splitlines()) >= 3 and most_cordoned >= 3)
        first.kill()
        gate.touch()
        halfway = up.status(stage, "june")
        assert (halfway["phase"], bool(halfway["inFlight"]), bool(halfway["left"])) == ("running", True, True)
        report = up.run(stage, "june", *flags, kubeconfig=stage.account_for("upgrade"))
    watch(api)

    print(f"planned {report['plannedSeconds']} s, took {report['seconds']} s")
    assert (report["phase"], sorted(report["updated"])) == ("incomplete", sorted(set(names) - {guarded}))
    reasons = {entry["node"]: entry["reasons"][0]["code"] for entry in report["blocked"]}
    assert reasons == {guarded: "budget-allows-nothing", "main-0": "node-down"}
    reboots = [json.loads(line) for line in log.read_text().splitlines()]
    assert ({node for node, _ in reboots}, {kind for _, left in reboots for kind in left}) == (
        set(report["updated"]),
        {"DaemonSet"},
    )
    assert (least["web"] >= 6, least["db"], least["lonely"], most_cordoned) == (True, 2, 1, 3)
    assert up.marks(stage) == {"main-0": ["cordon"]}


def test_a_node_that_vanishes_during_its_update_is_named_and_a_new_name_goes_on_without_it(stage):
    stage.up(up.pool("main", 2))
    up.await_nodes(stage, "main")
    kubectl = [stage.plane.binaries / "kubectl", "--kubeconfig", stage.plane.kubeconfig, "--cache-dir", stage.folder]
    delete = f'{shlex.join(map(str, kubectl))} delete node "$BERTH_NODE"'
    flags = ["--updater", "exec", "--exec", delete, "--update-timeout", "5s"]
    assert up.run(stage, "june", *flags)["phase"] == "failed"
    (failed,) = up.run(stage, "june", *flags)["blocked"]
    assert "node main-0, which no longer exists" in failed["reasons"][0]["message"]
    report = up.run(stage, "july", "--updater", "exec", "--exec", "true", "--no-reboot")
    assert (report["phase"], report["updated"]) == ("complete", ["main-1"])
