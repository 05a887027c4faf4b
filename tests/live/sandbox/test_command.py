"""`berth sandbox`, as a user runs it."""

import json
import subprocess

import psutil
import pytest

from tests import builders as make
from tests.api import HANG_SECONDS, RefusedError, eventually
from tests.live.stage import BERTH, burst, csi_node


def berth(*arguments):
    return subprocess.run([*BERTH, *map(str, arguments)], capture_output=True, text=True, timeout=HANG_SECONDS)


def placement(items):
    pods = (item for item in items if item["kind"] == "Pod")
    return {pod["metadata"]["name"]: (pod["spec"].get("nodeName"), pod["status"]["phase"]) for pod in pods}


def test_a_snapshot_comes_up_as_it_was_and_down_leaves_nothing(stage, tmp_path):
    apart = {
        "topologyKey": make.HOSTNAME,
        "labelSelector": {"matchLabels": {"app": "web"}},
        "matchLabelKeys": ["pod-template-hash"],
    }
    web = make.workload(
        "Deployment", "shop/web", make.pod_spec(affinity={"podAntiAffinity": {make.REQUIRED: [apart]}}), replicas=2
    )
    api = stage.up(
        [csi_node(name, 2) for name in "ab"], make.storage_class(), web, make.workload("DaemonSet", "shop/agent")
    )
    stage.nodes_settled(with_driver={"a", "b"})
    api.create(burst("db", 5))
    # A pod that is still starting would go on to run in the copy, and the two would differ.
    eventually(lambda: [pod["status"]["phase"] for pod in api.list("Pod", namespace="")].count("Running") == 8)
    eventually(lambda: stage.pod_counts().get("Unschedulable") == 1)
    (dump := tmp_path / "snapshot.json").write_text(stage.berth("snapshot").stdout)

    api.token = "wrong"
    with pytest.raises(RefusedError, match="Unauthorized"):
        api.list("Pod")
    stage.close()

    folder = tmp_path / "copy"
    try:
        up = berth("sandbox", "up", "--dir", folder, "-f", dump)
        assert (up.returncode, up.stdout) == (0, f"{folder}/kubeconfig\n"), up.stderr
        assert "already" in berth("sandbox", "up", "--dir", folder).stderr
        items = json.loads(berth("snapshot", "--kubeconfig", up.stdout.strip()).stdout)["items"]
        assert placement(items) == placement(json.loads(dump.read_text())["items"])
        owners = [owner["uid"] for item in items for owner in item["metadata"].get("ownerReferences", [])]
        assert len(owners) == 12
        assert set(owners) <= {item["metadata"]["uid"] for item in items}
        processes = [psutil.Process(json.loads(record.read_text())[0]) for record in folder.glob("*.pid")]
        listening = {
            found.laddr.ip for each in processes for found in each.net_connections() if found.status == "LISTEN"
        }
        assert (len(processes), listening) == (5, {"127.0.0.1"})
    finally:
        assert berth("sandbox", "down", "--dir", folder).returncode == 0
    assert not folder.exists()
    assert not [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def test_a_folder_that_is_not_a_sandbox_is_neither_used_nor_deleted(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert berth("sandbox", "up", "--dir", tmp_path).returncode == 2
    assert berth("sandbox", "down", "--dir", tmp_path).returncode == 0
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_a_bad_annotation_is_refused_before_anything_starts(tmp_path):
    (dump := tmp_path / "dump.json").write_text(make.as_list(csi_node("a", "many")))
    result = berth("sandbox", "up", "--dir", tmp_path / "sandbox", "-f", dump)
    assert (result.returncode, "Node/a" in result.stderr, (tmp_path / "sandbox").exists()) == (2, True, False)
