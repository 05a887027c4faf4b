"""The updaters that work through an operator, with the operator simulated."""

import pytest

from berth.sandbox.settings import DRIVER_DELAY
from tests import builders as make
from tests.api import eventually, path_of
from tests.live import upgrading as up
from tests.live.stage import csi_daemon_set, csi_node
from tests.release.upgrades import reboot_command

MCO, CAPI = "machineconfiguration.openshift.io", "cluster.x-k8s.io"
OF_MCO, OF_CAPI = {"api_version": f"{MCO}/v1"}, {"api_version": f"{CAPI}/v1beta2"}
REFERENCE = {"apiGroup": f"infrastructure.{CAPI}", "kind": "ExampleMachine", "name": "any"}
MACHINE = {"clusterName": "guest", "bootstrap": {"dataSecretName": "none"}, "infrastructureRef": REFERENCE}


def definition(api_version, kind, scope):
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}]
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": f"{kind.lower()}s"}, "versions": versions}
    return make.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{kind.lower()}s.{group}", spec=spec)


@pytest.fixture(scope="module")
def live(shared_stage):
    api = shared_stage.up()
    api.create(definition(f"{MCO}/v1", "MachineConfigPool", "Cluster"))
    eventually(lambda: api.list("MachineConfigPool", **OF_MCO) == [])
    return shared_stage


def test_drain_empties_an_old_pool_into_a_new_one_and_leaves_it_cordoned(live):
    live.api.create(up.pool("old", 3), up.deployment("shop", 4, ["old", "new"], maxUnavailable=1))
    up.await_running(live, "shop", 4)
    live.api.create(up.pool("new", 1))
    up.await_nodes(live, ("old", "new"))
    report = up.run(live, "move", "--pool", "old", "--updater", "drain")
    assert report["phase"] == "complete"
    eventually(lambda: up.nodes_of(live, "shop") == ["new-0"] * 4)
    assert up.marks(live, "old") == {f"old-{number}": ["cordon"] for number in range(3)}
    for name in report["updated"]:
        live.api.delete("Node", name)  # or they would count against the next test's cap


def test_after_a_reboot_the_node_stays_cordoned_while_only_its_stale_csi_node_lists_the_driver(live):
    live.api.create(csi_node("stale-0", 5, labels={"pool": "stale"}), plugin := csi_daemon_set())
    pods = {"namespace": "kube-system"}
    eventually(
        lambda: any(up.is_ready(pod) and pod["spec"]["nodeName"] == "stale-0" for pod in live.api.list("Pod", **pods))
    )
    up.await_nodes(live, "stale")
    live.api.patch("Node", "stale-0", {"metadata": {"annotations": {DRIVER_DELAY: "1h"}}})
    flags = ["--pool", "stale", "--updater", "exec", "--exec", reboot_command(live), "--update-timeout", "10s"]
    (blocked,) = up.run(live, "stale", *flags)["blocked"]
    assert f"CSI drivers to be back on node stale-0: {make.EBS}" in blocked["reasons"][0]["message"]
    assert (len(live.api.get("CSINode", "stale-0")["spec"]["drivers"]), "cordon" in up.marks(live)["stale-0"]) == (
        1,
        True,
    )

    live.api.patch("Node", "stale-0", {"metadata": {"annotations": {DRIVER_DELAY: "1s"}}})
    again = reboot_command(live).replace("second-boot", "third-boot")
    assert up.run(live, "stale", *flags[:4], "--exec", again)["phase"] == "complete"
    live.api.delete("DaemonSet", plugin["metadata"]["name"], **pods)
    live.api.delete("Node", "stale-0")


def test_mco_points_only_empty_nodes_at_the_new_config_of_a_paused_pool(live):
    def on(config):
        return {f"{MCO}/currentConfig": config, f"{MCO}/desiredConfig": config, f"{MCO}/state": "Done"}

    spec = {
        "nodeSelector": {"matchLabels": {"pool": "worker"}},
        "paused": False,
        "configuration": {"name": "rendered-2"},
    }
    nodes = up.pool("worker", 3, meta={"annotations": on("rendered-1")})
    nodes[2]["metadata"]["annotations"] = on("rendered-2")
    live.api.create(
        make.manifest(f"{MCO}/v1", "MachineConfigPool", "worker", spec=spec),
        nodes,
        up.deployment("site", 3, ["worker"], maxUnavailable=1),
    )
    up.await_running(live, "site", 3)
    up.await_nodes(live, "worker")
    flags = ["upgrade", "run", "--name", "mco", "--yes", "--pool", "worker", "--updater", "mco"]
    refused = live.berth(*flags)
    assert (refused.returncode, "Pause MachineConfigPool worker first" in refused.stderr) == (2, True)
    live.api.patch("MachineConfigPool", "worker", {"spec": {"paused": True}}, **OF_MCO)
    seen = []

    def daemon(api):
        for node in api.list("Node"):
            name, notes = node["metadata"]["name"], node["metadata"].get("annotations", {})
            if notes.get(f"{MCO}/desiredConfig") != notes.get(f"{MCO}/currentConfig"):
                seen.append((name, [pod for pod in api.list("Pod") if pod["spec"].get("nodeName") == name]))
                api.patch(
                    "Node",
                    name,
                    {"metadata": {"annotations": on(notes[f"{MCO}/desiredConfig"])}, "spec": {"unschedulable": None}},
                )

    with up.meanwhile(live, daemon):
        result = live.berth(*flags)
    assert (result.returncode, sorted(seen), up.marks(live, "worker")) == (0, [("worker-0", []), ("worker-1", [])], {})


def add_machine(api, name, pool):
    notes = {f"{CAPI}/machine": name, f"{CAPI}/cluster-namespace": "default"}
    machine = make.manifest(f"{CAPI}/v1beta2", "Machine", name, {f"{CAPI}/deployment-name": pool}, spec=MACHINE)
    api.create(machine, make.node(name, labels={"pool": pool}, meta={"annotations": notes}))
    api.call("PATCH", path_of("Machine", name, **OF_CAPI) + "/status", {"status": {"nodeRef": {"name": name}}})


def add_deployment(api, name, **spec):
    spec |= {"clusterName": "guest", "selector": {"matchLabels": {"pool": name}}, "template": {"spec": MACHINE}}
    api.create(
        make.manifest(f"{CAPI}/v1beta2", "MachineDeployment", name, spec=spec)
        | {"metadata": {"name": name, **up.PLAYED_BY_THE_TEST}}
    )


@pytest.mark.parametrize(("updater", "advice"), [("cluster-api", "its rollout strategy"), ("hypershift", "NodePool")])
def test_machines_are_deleted_once_empty_and_their_successors_awaited(live, updater, advice):
    add_deployment(live.api, updater)
    old = [f"{updater}-{number}" for number in range(2)]
    for name in old:
        add_machine(live.api, name, updater)
    live.api.create(up.deployment(updater, 2, [updater], maxUnavailable=1))
    up.await_running(live, updater, 2)
    up.await_nodes(live, updater)
    flags = ["--pool", updater, "--updater", updater, "--management-kubeconfig", live.plane.kubeconfig]
    refused = live.berth("upgrade", "run", "--name", updater, *up.QUICK, *flags)
    assert (refused.returncode, advice in refused.stderr, "OnDelete" in refused.stderr) == (2, True, True)
    live.api.patch("MachineDeployment", updater, {"spec": {"rollout": {"strategy": {"type": "OnDelete"}}}}, **OF_CAPI)
    deleted = {}

    def controller(api):
        for name in set(old) - deleted.keys() - {found["metadata"]["name"] for found in api.list("Machine", **OF_CAPI)}:
            deleted[name] = [pod for pod in api.list("Pod") if pod["spec"].get("nodeName") == name]
            api.delete("Node", name)
            add_machine(api, f"{name}-next", updater)

    with up.meanwhile(live, controller):
        report = up.run(
            live, updater, *flags, kubeconfig=live.account_for("upgrade") if updater == "hypershift" else None
        )
    assert (report["phase"], deleted) == ("complete", {name: [] for name in old})
    eventually(lambda: set(up.nodes_of(live, updater)) <= {f"{name}-next" for name in old})


def test_while_no_successor_joins_no_rerun_deletes_another_machine(live):
    add_deployment(live.api, "barren", rollout={"strategy": {"type": "OnDelete"}})
    names = [f"barren-{number}" for number in range(3)]
    for name in names:
        add_machine(live.api, name, "barren")
    up.await_nodes(live, "barren")

    def machines(api):
        return sorted({each["metadata"]["name"] for each in api.list("Machine", **OF_CAPI)} & set(names))

    def controller(api):
        for node in api.list("Node"):
            if (name := node["metadata"]["name"]) in names and name not in machines(api):
                api.delete("Node", name)

    flags = ["--pool", "barren", "--updater", "cluster-api", "--update-timeout", "10s"]
    with up.meanwhile(live, controller):
        reports = [up.run(live, "barren", *flags) for _ in range(3)]
    assert {(each["phase"], each["blocked"][0]["node"], len(each["updated"])) for each in reports} == {
        ("failed", "barren-0", 0)
    }
    assert machines(live.api) == names[1:]
