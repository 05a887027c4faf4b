"""The chart's agent in its own pod, on cgroups that a real kubelet and runc made."""

import pytest

from tests.api import HANG_SECONDS, eventually, path_of
from tests.chart.containers import pods_of
from tests.chart.helm import on
from tests.limits.pods import OPT_IN, container, pod
from tests.nodes.cluster import is_ready
from tests.nodes.images import IMAGE

pytestmark = pytest.mark.live
NODES = ("a",)
MI = 2**20
SHARED, UNLIMITED = (50_000, 64 * MI), (None, None)
# Ends when the test makes its file on the node, having first used this many MiB.
ON_CUE = """import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
while not os.path.exists(sys.argv[1]):
    time.sleep(0.1)
os.remove(sys.argv[1])
data = b"x" * (int(sys.argv[2]) * 2**20)"""


def start(cluster, name, notes=OPT_IN):
    """Starts a pod whose container `app` has limits, and whose container `bare` has none."""

    def on_cue(found, mebibytes):
        command = ["python3", "-S", "-c", ON_CUE, f"/rig/{name}-{found['name']}", str(mebibytes)]
        mounts = [{"name": "rig", "mountPath": "/rig"}]
        return found | {"image": IMAGE, "command": command, "volumeMounts": mounts}

    app = container("app", {"cpu": "500m", "memory": "64Mi"}, cpu="10m", memory="16Mi")
    spec = {"volumes": [{"name": "rig", "hostPath": {"path": "/var/lib/rig"}}], "securityContext": {"runAsUser": 0}}
    cluster.api.create(pod([on_cue(app, 0), on_cue({"name": "bare"}, 200)], name=name, notes=notes, **spec))
    eventually(lambda: is_ready(cluster.pod(name)))


def cue(cluster, name, container_name):
    """Lets the container end, and returns its exit code."""
    (cluster.nodes["a"].folder / "lib/rig" / f"{name}-{container_name}").touch()
    return eventually(lambda: status_of(cluster, name, container_name)["lastState"]["terminated"])["exitCode"]


def status_of(cluster, name, container_name):
    return {each["name"]: each for each in cluster.pod(name)["status"]["containerStatuses"]}[container_name]


def limits(cluster, name):
    return cluster.nodes["a"].pod_limits(cluster.pod(name))


def resize(cluster, name, cpu):
    patch = {"containers": cluster.pod(name)["spec"]["containers"]}
    patch["containers"][0]["resources"]["limits"]["cpu"] = cpu
    cluster.api.call("PATCH", f"{path_of('Pod', name)}/resize", {"spec": patch})
    eventually(lambda: status_of(cluster, name, "app")["resources"]["limits"]["cpu"] == cpu)


def check_resize_and_restart(cluster, name):
    """Under a shared limit that nothing raises, the resize never ends, and the container cannot start again."""
    resize(cluster, name, "900m")
    assert cue(cluster, name, "app") == 0
    eventually(lambda: "running" in status_of(cluster, name, "app")["state"])


def stop_agent(cluster):
    """Begins a rolling update to an image that the node lacks, and waits until the old pod is gone."""
    cluster.helm.run("upgrade", on("agent", image={"repository": "rig.invalid/missing", "pullPolicy": "Never"}))
    eventually(
        lambda: (
            ["missing" in each["spec"]["containers"][0]["image"] for each in pods_of(cluster.api, "agent")] == [True]
        )
    )


@pytest.fixture(autouse=True)
def agent(cluster):
    cluster.install("agent")


def test_a_hog_in_the_bare_container_is_killed_and_survives_without_the_opt_in(cluster):
    start(cluster, "plain", notes={})
    start(cluster, "shared")
    eventually(lambda: limits(cluster, "shared") == SHARED)
    assert (cue(cluster, "shared", "bare"), cue(cluster, "plain", "bare")) == (137, 0)
    assert (limits(cluster, "shared"), limits(cluster, "plain")) == (SHARED, UNLIMITED)


def test_the_shared_limit_follows_a_resize_and_is_lifted_by_an_opt_out(cluster):
    start(cluster, "resized")
    eventually(lambda: limits(cluster, "resized") == SHARED)
    resize(cluster, "resized", "700m")
    assert limits(cluster, "resized") == (70_000, 64 * MI)
    cluster.api.patch("Pod", "resized", {"metadata": {"annotations": dict.fromkeys(OPT_IN)}})
    eventually(lambda: limits(cluster, "resized") == UNLIMITED)


def test_limits_outlive_a_rolling_update_and_the_new_agent_lifts_that_of_a_pod_that_opted_out_meanwhile(cluster):
    for name in ("stays", "leaves"):
        start(cluster, name)
    eventually(lambda: limits(cluster, "stays") == limits(cluster, "leaves") == SHARED)
    stop_agent(cluster)
    cluster.api.patch("Pod", "leaves", {"metadata": {"annotations": dict.fromkeys(OPT_IN)}})
    assert limits(cluster, "stays") == limits(cluster, "leaves") == SHARED
    cluster.install("agent")
    eventually(lambda: limits(cluster, "leaves") == UNLIMITED)
    assert limits(cluster, "stays") == SHARED
    check_resize_and_restart(cluster, "leaves")


def test_an_uninstall_restores_the_kubelets_limits(cluster):
    start(cluster, "kept")
    eventually(lambda: limits(cluster, "kept") == SHARED)
    with cluster.helm.start("uninstall", "berth") as uninstall:
        assert uninstall.wait(HANG_SECONDS) == 0, uninstall.stderr.read()
    eventually(lambda: not pods_of(cluster.api, "agent"))
    assert limits(cluster, "kept") == UNLIMITED
    check_resize_and_restart(cluster, "kept")
