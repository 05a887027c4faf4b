"""The chart's guard in a pod, behind its Service, between kube-scheduler and real kubelets."""

import pytest

from tests import builders as make
from tests.api import eventually, scheduled_condition
from tests.nodes.cluster import is_ready
from tests.nodes.csi import LIMIT, disk, using

pytestmark = pytest.mark.live
NODES = ("a", "b")


@pytest.fixture(scope="module")
def guarded(cluster, driver):
    driver.start("a")
    cluster.install("guard", replicas=1, webhook={"failurePolicy": "Fail", "timeoutSeconds": 30})


def create(cluster, name, **spec):
    cluster.api.create(disk(name), make.manifest("v1", "Pod", name, spec=using(name, **spec)))


def is_refused(pod):
    return "denied the request" in scheduled_condition(pod)["message"]


def test_pods_keep_off_a_node_until_its_driver_registers(cluster, driver, guarded):
    def running_on():
        return sorted(pod["spec"]["nodeName"] for pod in cluster.api.list("Pod") if is_ready(pod))

    for number in range(LIMIT + 1):
        create(cluster, f"db-{number}")
    eventually(lambda: running_on() == ["a"] * LIMIT and "b" in cluster.taints())
    assert (driver.is_listed("b"), cluster.bound_per_node()) == (False, {"a": LIMIT})
    driver.start("b")
    eventually(lambda: running_on() == ["a"] * LIMIT + ["b"] and not cluster.taints())


def test_pods_keep_off_a_node_whose_driver_has_crashed_and_is_still_listed(cluster, driver, guarded):
    driver.start("b")
    driver.crash("b")
    eventually(lambda: not is_ready(driver.pod_on("b")))
    create(cluster, "late", nodeSelector={make.HOSTNAME: "b"})
    eventually(lambda: "nodeName" in cluster.pod("late")["spec"] or is_refused(cluster.pod("late")))
    assert (driver.is_listed("b"), cluster.pod("late")["spec"].get("nodeName")) == (True, None)
    driver.start("b")
    eventually(lambda: is_ready(cluster.pod("late")))
