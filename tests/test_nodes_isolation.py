"""The rig of `make test-nodes` starts no kubelet that could change the machine's kernel settings."""

import pytest

from tests.limits.trees import write
from tests.nodes import run
from tests.nodes.isolation import NotIsolatedError, require_user_namespace


@pytest.mark.parametrize("uid_map", ["0 0 4294967295", "0 0 1", "0 200000 1\n1 0 1"])
def test_a_namespace_that_maps_the_machines_root_is_refused(tmp_path, uid_map):
    write(tmp_path / "self", {"uid_map": uid_map})
    with pytest.raises(NotIsolatedError, match="not a user namespace"):
        require_user_namespace(tmp_path)


def test_unprivileged_uids_pass_unless_kernel_settings_are_writable(tmp_path):
    write(tmp_path / "self", {"uid_map": "0 200000 65536"})
    require_user_namespace(tmp_path)
    write(tmp_path / "sys/kernel", {"panic": 0})
    with pytest.raises(NotIsolatedError, match="kernel's settings"):
        require_user_namespace(tmp_path)


@pytest.mark.parametrize(("uid", "need"), [(1000, "root"), (0, "cgroup v1")])
def test_an_unsuitable_machine_is_told_what_it_lacks(monkeypatch, uid, need):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr("shutil.which", lambda tool: tool)
    monkeypatch.setattr("os.geteuid", lambda: uid)
    monkeypatch.setattr(run, "hierarchies", dict)
    with pytest.raises(run.UnsuitableMachineError, match=f"It needs {need}"):
        run.check_machine()
