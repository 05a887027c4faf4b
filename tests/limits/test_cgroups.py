"""The agent's writes, on files laid out as cgroup v2, with a scripted systemd on a bus of the test's own."""

import shutil
import subprocess
import threading

import pytest
from jeepney import HeaderFields, MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

from berth.errors import InputError
from berth.limits.live.agent.cgroups import CgroupTree
from berth.limits.live.agent.enforcer import enforce
from berth.limits.live.agent.systemd import Systemd
from tests.limits.trees import CGROUPFS, SYSTEMD, files_of_v2, write

MI = 2**20


@pytest.fixture(autouse=True)
def bus_address(tmp_path, monkeypatch):
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", address := f"unix:path={tmp_path}/bus")
    return address


@pytest.fixture
def properties(bus_address):
    """Those of the one slice that the scripted systemd has."""
    if not shutil.which("dbus-daemon"):
        pytest.skip("needs dbus-daemon")
    daemon = subprocess.Popen(
        ["dbus-daemon", "--session", f"--address={bus_address}", "--print-address"], stdout=subprocess.PIPE
    )
    daemon.stdout.readline()
    connection, values = open_dbus_connection(bus_address), {}
    connection.send_and_get_reply(message_bus.RequestName("org.freedesktop.systemd1"))

    def answer(call):
        match call.header.fields[HeaderFields.member], call.body:
            case "GetUnit", (unit,) if unit == SYSTEMD.rpartition("/")[2]:
                return "o", ("/unit",)
            case "Get", ("org.freedesktop.systemd1.Slice", name):
                return "v", (("t", values.get(name, 2**64 - 1)),)
            case "SetUnitProperties", (_, True, changes):
                values.update((name, value) for name, (_, value) in changes)
                return None, ()

    def serve():
        with pytest.raises(OSError):  # once the bus is gone
            while True:
                if (call := connection.receive()).header.message_type is MessageType.method_call:
                    connection.send(new_method_return(call, *answer(call)))

    (thread := threading.Thread(target=serve)).start()
    yield values
    daemon.kill()
    daemon.communicate()
    thread.join()


def apply(root, kubelet_root="/", **limits):
    return enforce(CgroupTree(root, kubelet_root).find("1-a"), limits, Systemd())


def values_in(folder):
    return [(folder / name).read_text().strip() for name in ("cpu.max", "memory.max")]


def test_limits_are_written_once_repaired_and_lifted(tmp_path):
    folder = files_of_v2(tmp_path)
    assert apply(tmp_path, cpu=1500, memory=64 * MI + 1).written == ["cpu", "memory"]
    write(folder, {"memory.max": 64 * MI})  # as the kernel rounds it
    assert apply(tmp_path, cpu=1500, memory=64 * MI + 1).written == []
    write(folder, {"cpu.max": "max 50000"})
    assert (apply(tmp_path, cpu=1500, memory=64 * MI).written, values_in(folder)) == (
        ["cpu"],
        ["75000 50000", str(64 * MI)],
    )
    apply(tmp_path, cpu=None, memory=None)
    assert values_in(folder) == ["max 50000", "max"]


def test_koordinator_2693_the_quota_is_never_below_a_childs(tmp_path):
    folder = files_of_v2(tmp_path)
    write(write(folder / "outer", {"cpu.max": "max 100000"}) / "inner", {"cpu.max": "100000 50000"})
    assert (list(apply(tmp_path, cpu=500).problems), values_in(folder)[0]) == (["child-quota"], "200000 100000")


@pytest.mark.parametrize(("cache", "limit", "problems"), [(0, "max", ["memory-in-use"]), (50 * MI, str(64 * MI), [])])
def test_memory_is_never_set_below_what_is_in_use(tmp_path, cache, limit, problems):
    folder = files_of_v2(tmp_path, used=100 * MI, cache=cache)
    assert (list(apply(tmp_path, cpu=500, memory=64 * MI).problems), values_in(folder)) == (
        problems,
        ["50000 100000", limit],
    )


def test_kubernetes_61192_and_88197_systemds_properties_are_rounded_up_and_kept_in_step(tmp_path, properties):
    folder = files_of_v2(tmp_path, SYSTEMD)
    expected = {"CPUQuotaPerSecUSec": 60_000, "MemoryMax": 64 * MI}
    assert (apply(tmp_path, cpu=51, memory=64 * MI).problems, properties, values_in(folder)[0]) == (
        {},
        expected,
        "6000 100000",
    )
    assert apply(tmp_path, cpu=51, memory=64 * MI).written == []
    del properties["MemoryMax"]
    assert (apply(tmp_path, cpu=51, memory=64 * MI).written, properties) == (["systemd"], expected)


@pytest.mark.parametrize("memory_property", ["MemoryMax", "MemoryLimit"], ids=["v2", "v1"])
def test_lifting_a_limit_resets_the_slice_so_that_a_reload_does_not_bring_it_back(
    tmp_path, properties, memory_property
):
    if memory_property == "MemoryMax":
        files_of_v2(tmp_path, SYSTEMD)
    else:
        write(tmp_path / "cpu" / SYSTEMD, {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100_000})
        write(tmp_path / "memory" / SYSTEMD, {"memory.limit_in_bytes": -1, "memory.usage_in_bytes": 0})
    apply(tmp_path, cpu=500, memory=64 * MI)
    assert apply(tmp_path, cpu=None, memory=None).written == ["cpu", "memory", "systemd"]
    cgroup = CgroupTree(tmp_path, "/").find("1-a")
    assert (cgroup.bandwidth().quota, cgroup.memory_limit()) == (None, None)
    assert properties == dict.fromkeys(("CPUQuotaPerSecUSec", memory_property), 2**64 - 1)


def test_without_a_bus_the_files_are_still_written_and_the_failure_is_told(tmp_path):
    folder = files_of_v2(tmp_path, SYSTEMD)
    assert (list(apply(tmp_path, cpu=500).problems), values_in(folder)[0]) == (["systemd"], "50000 100000")


@pytest.mark.parametrize(
    "path",
    [
        f"my-root/{CGROUPFS}",
        "my_root.slice/my_root-kubepods.slice/my_root-kubepods-burstable.slice/my_root-kubepods-burstable-pod1_a.slice",
    ],
)
def test_the_kubelets_cgroup_root_is_followed(tmp_path, path):
    folder = files_of_v2(tmp_path, path)
    apply(tmp_path, "/my-root", memory=MI)
    assert values_in(folder)[1] == str(MI)


def test_a_folder_that_is_no_cgroup_root_is_refused(tmp_path):
    with pytest.raises(InputError, match="neither"):
        CgroupTree(tmp_path, "/")
