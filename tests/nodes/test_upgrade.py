"""`berth upgrade run` over a real reboot, after which the CSINode lists a driver that is not running."""

import pytest

from tests import builders as make
from tests.api import eventually
from tests.live import upgrading
from tests.nodes.cluster import is_ready
from tests.nodes.csi import disk, using

pytestmark = pytest.mark.live
NODES = ("a", "b")


def test_a_rebooted_node_stays_cordoned_until_its_driver_is_back(cluster, driver):
    api, node, asked = cluster.api, cluster.nodes["b"], cluster.folder / "reboot"

    def boot_id():
        return api.get("Node", "b")["status"]["nodeInfo"]["bootID"]

    def is_cordoned():
        return api.get("Node", "b")["spec"].get("unschedulable", False)

    def running_on():
        return [pod["spec"]["nodeName"] for pod in api.list("Pod") if is_ready(pod)]

    for name in NODES:
        driver.start(name)
    api.patch("Node", "a", {"spec": {"unschedulable": True}})
    api.create(disk("db"), make.workload("StatefulSet", "db", using("db"), replicas=1))
    eventually(lambda: running_on() == ["b"])
    api.patch("Node", "a", {"spec": {"unschedulable": False}})
    eventually(lambda: not cluster.taints())

    before = boot_id()
    run = upgrading.start(cluster, "june", "--pool", "b", "--updater", "exec", "--exec", f"touch {asked}")
    eventually(lambda: asked.exists() or run.process.poll() is not None)
    assert (asked.exists(), is_cordoned()) == (True, True), run.log.read_text()
    node.power_off()
    failed_before = driver.failed_probes("b")
    driver.crash("b")
    node.boot()

    eventually(lambda: boot_id() != before and is_ready(api.get("Node", "b")))
    # The kubelet has started the plugin's container again and probed it ten times: long enough for a run to end.
    eventually(lambda: driver.failed_probes("b") >= failed_before + 10)
    assert (driver.is_listed("b"), is_cordoned(), run.process.poll()) == (True, True, None), run.log.read_text()

    driver.start("b")
    assert run.wait() == 0, run.log.read_text()
    assert (upgrading.status(cluster, "june")["phase"], is_cordoned()) == ("complete", False)
    eventually(lambda: running_on() == ["a"])
