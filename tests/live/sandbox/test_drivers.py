from tests import builders as make
from tests.api import eventually
from tests.live.stage import burst, csi_daemon_set, csi_node


def test_a_csinode_outlives_a_killed_driver_and_a_reboot_and_berths_scheduler_is_not_misled(stage):
    api = stage.up(make.storage_class(), csi_daemon_set(), csi_node("n", 5, delay="1h"))
    eventually(lambda: not api.get("CSINode", "n")["spec"]["drivers"])
    stage.set_driver_delay("n", "0")
    stage.drivers_ready("n")
    listed = api.get("CSINode", "n")
    stage.run("scheduler")

    stage.kill_driver("n")
    stage.drivers_ready()
    api.create(burst("stock", 1), burst("ours", 1, schedulerName="berth"))
    stage.settles_at({"stuck": 1, "Unschedulable": 1})
    stage.revive_driver("n")
    stage.settles_at({"n": 2})

    stage.set_driver_delay("n", "1h")
    stage.reboot("n")
    stage.drivers_ready()
    stage.set_driver_delay("n", "0")
    stage.drivers_ready("n")
    assert api.get("CSINode", "n") == listed
