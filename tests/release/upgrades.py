"""What recording a killed upgrade and resuming it have in common: its flags, and the parts that others play."""

from tests import builders as make
from tests.api import path_of

CAPI = "cluster.x-k8s.io"
OF_CAPI = {"api_version": f"{CAPI}/v1beta2"}
MACHINE_SPEC = {
    "clusterName": "guest",
    "bootstrap": {"dataSecretName": "none"},
    "infrastructureRef": {"apiGroup": f"infrastructure.{CAPI}", "kind": "ExampleMachine", "name": "any"},
}
FLAGS = {
    "halfway": ["--pool", "halfway", "--updater", "exec", "--max-unavailable=3", "--max-total=3", "--max-failures=2"],
    "machines": ["--pool", "machines", "--updater", "cluster-api", "--max-unavailable", "1"],
    "canary": ["--pool", "canary", "--updater", "exec", "--no-reboot", "--canary", "1", "--soak", "1h"],
}


def reboot_command(stage):
    where = f"--kubeconfig '{stage.plane.kubeconfig}' --cache-dir '{stage.folder}/cache'"
    kubectl = f"'{stage.plane.binaries}/kubectl' {where}"
    booted = '{"status": {"nodeInfo": {"bootID": "second-boot"}}}'
    return f"{kubectl} patch node $BERTH_NODE --subresource=status --type=merge -p '{booted}'"


def add_machine(api, name):
    notes = {f"{CAPI}/machine": name, f"{CAPI}/cluster-namespace": "default"}
    labels = {f"{CAPI}/deployment-name": "machines"}
    api.create(
        make.manifest(f"{CAPI}/v1beta2", "Machine", name, labels, spec=MACHINE_SPEC),
        make.node(name, labels={"pool": "machines"}, meta={"annotations": notes}),
    )
    api.call("PATCH", path_of("Machine", name, **OF_CAPI) + "/status", {"status": {"nodeRef": {"name": name}}})


def machines(api):
    return {each["metadata"]["name"] for each in api.list("Machine", **OF_CAPI)}


def clear(api):
    """Nodes that one upgrade left cordoned would count against the next one's cap."""
    for kind in ("ReplicaSet", "Pod", "Lease"):
        api.call("DELETE", path_of(kind), {"gracePeriodSeconds": 0})
    for kind in ("MachineDeployment", "Machine"):
        api.call("DELETE", path_of(kind, **OF_CAPI))
    for kind in ("Node", "CSINode"):
        api.call("DELETE", path_of(kind))
