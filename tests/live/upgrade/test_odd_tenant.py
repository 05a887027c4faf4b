"""An upgrade runs to its end beside one tenant's odd objects."""

from tests import builders as make
from tests.live import upgrading


def test_a_run_completes(stage):
    odd = make.pod_spec(terminationGracePeriodSeconds=2**62)
    odd["containers"][0]["resources"]["limits"] = {"memory": "1e2000"}
    api = stage.up(upgrading.pool("a", 1), upgrading.pool("b", 1), upgrading.deployment("web", 2, maxUnavailable=2))
    api.create(
        make.workload("DaemonSet", "odd", odd),
        make.manifest("v1", "Namespace", "other"),
        make.manifest("v1", "LimitRange", "other/odd", spec={"limits": [{"type": "Container", "max": {"cpu": "-1"}}]}),
        make.workload("Deployment", "other/huge", replicas=2 * 10**9, paused=True),
    )
    upgrading.await_running(stage, "odd", 2)
    upgrading.await_running(stage, "web", 2)
    done = stage.berth("upgrade", "run", "--name", "odd", *upgrading.QUICK, "--updater", "drain", "--pool", "a")
    assert done.returncode == 0, done.stderr
    assert "terminationGracePeriodSeconds" in done.stderr
