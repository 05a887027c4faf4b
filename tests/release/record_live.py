"""Records what an install stores in a cluster. The sandbox is this checkout's, and Berth is the install's."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests import builders as make
from tests.api import eventually, path_of
from tests.fleet import hubs
from tests.live import upgrading as up
from tests.live.stage import Stage, burst, csi_node
from tests.nodegroups import machines
from tests.release import upgrades
from tests.release.fixture_files import FIXTURES, write
from tests.release.upgrades import FLAGS, OF_CAPI

_OWN = {"api_version": hubs.OWN}
_ADMISSION = "admissionregistration.k8s.io/v1"


class Install:
    def __init__(self, clone, stage):
        self._program, self._stage = clone / ".venv/bin/berth", stage
        self._environment = os.environ | {"KUBECONFIG": str(stage.plane.kubeconfig)}

    def output(self, *arguments):
        return subprocess.run([self._program, *arguments], env=self._environment, stdout=subprocess.PIPE).stdout

    @contextmanager
    def killed_after(self, *arguments):
        process = subprocess.Popen([self._program, *arguments], env=self._environment)
        try:
            yield
        finally:
            process.kill()
            process.wait()


@contextmanager
def _sandbox(clone, *manifests):
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage(Path(folder))
        try:
            stage.up(*manifests)
            yield stage, Install(clone, stage)
        finally:
            stage.close()


def _stored(api, kind, **where):
    """As `kubectl get -o json` gives them."""
    listed = api.get(kind, "", **where)
    for each in listed["items"]:
        each["metadata"].pop("managedFields", None)
    return [{"apiVersion": listed["apiVersion"], "kind": kind} | each for each in listed["items"]]


def _as_list(items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


def record_upgrades(clone):
    with _sandbox(clone) as (stage, install):
        for name, scene in {"halfway": _halfway, "machines": _machines, "canary": _canary}.items():
            scene(stage, install, ["upgrade", "run", "--name", name, *up.QUICK, *FLAGS[name]])
            api, prefix = stage.api, f"upgrade-{name}"
            (record,) = (each for each in _stored(api, "ConfigMap") if each["metadata"]["name"] == f"berth-{prefix}")
            write(f"{prefix}.configmap", record)
            objects = [each for kind in ("Node", "CSINode", "Pod", "ReplicaSet") for each in _stored(api, kind)]
            objects += [each for kind in ("MachineDeployment", "Machine") for each in _stored(api, kind, **OF_CAPI)]
            write(f"{prefix}.cluster", _as_list(objects))
            reports = {"leases": [each["metadata"]["name"] for each in api.list("Lease")]}
            for verb in ("status", "abort"):
                reports[verb] = json.loads(install.output("upgrade", verb, "--name", name, "-o", "json"))
            write(f"{prefix}.reports", reports)
            upgrades.clear(api)


def _await_state(stage, name, **expected):
    def check():
        state = json.loads(stage.api.get("ConfigMap", f"berth-upgrade-{name}")["data"]["state"])
        assert {key: sorted(state[key]) for key in expected} == expected

    eventually(check, timeout=180)


def _halfway(stage, install, command):
    """Node 2 fails, the update of node 3 never ends, and the eviction from node 4 is refused."""
    for number, order in enumerate(["early", "early", None, None, None, "late", "late"]):
        node = csi_node(
            f"halfway-{number}", 25, labels={"pool": "halfway"}, status={"nodeInfo": {"bootID": "first-boot"}}
        )
        node["metadata"]["labels"] |= {"berth.dev/upgrade-order": order} if order else {}
        if number == 3:  # the user's own, which must outlast the upgrade
            node["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/scale-down-disabled"] = "true"
        stage.api.create(node)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
    refusal = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "reason": "Forbidden"}],
    }
    binding = {"policyName": "keep", "validationActions": ["Deny"]}
    stage.api.create(
        make.manifest(_ADMISSION, "ValidatingAdmissionPolicy", "keep", spec=refusal),
        make.manifest(_ADMISSION, "ValidatingAdmissionPolicyBinding", "keep", spec=binding),
        make.pod("web-1", "halfway-4", {"app": "web"}),
        make.workload("ReplicaSet", "web", replicas=1),
    )
    stage.nodes_settled({f"halfway-{number}" for number in range(7)})
    up.await_running(stage, "web", 1)
    hang = f"while test -d '{stage.folder}'; do sleep 1; done"
    script = f"case $BERTH_NODE in *-2) exit 1;; *-3) {hang};; *) {upgrades.reboot_command(stage)};; esac"
    with install.killed_after(*command, "--exec", script):
        done = ["halfway-0", "halfway-1"]
        _await_state(
            stage, "halfway", updated=done, failed=["halfway-2"], updating=["halfway-3"], draining=["halfway-4"]
        )
        eventually(lambda: sorted(up.marks(stage)) == [f"halfway-{number}" for number in range(2, 7)])


def _machines(stage, install, command):
    """The first Machine is replaced. The second is deleted and has no successor; its Node is still there."""
    spec = {"clusterName": "guest", "selector": {"matchLabels": {"pool": "machines"}}}
    spec |= {"template": {"spec": upgrades.MACHINE_SPEC}, "rollout": {"strategy": {"type": "OnDelete"}}}
    spec["paused"] = True  # keeps the sandbox's controller off it
    stage.api.create(make.manifest(OF_CAPI["api_version"], "MachineDeployment", "machines", spec=spec))
    for number in range(3):
        upgrades.add_machine(stage.api, f"machines-{number}")
    stage.nodes_settled(set())
    with install.killed_after(*command):
        eventually(lambda: "machines-0" not in upgrades.machines(stage.api), timeout=180)
        stage.api.delete("Node", "machines-0")
        upgrades.add_machine(stage.api, "machines-0-next")
        eventually(lambda: "machines-1" not in upgrades.machines(stage.api))
        _await_state(stage, "machines", updated=["machines-0"], updating=["machines-1"])


def _canary(stage, install, command):
    stage.api.create(up.pool("canary", 3))
    stage.nodes_settled(set())
    with install.killed_after(*command, "--exec", "true"):
        _await_state(stage, "canary", updated=["canary-0"])
        eventually(lambda: "canary-0" not in up.marks(stage))


def record_resources(clone):
    """The sandbox is its own fleet's only member."""
    with _sandbox(clone, make.storage_class()) as (stage, install):
        _add_groups(stage.api)
        flags = ["--no-leader-elect", "--metrics-listen", ":0"]
        with install.killed_after("run", "--controllers", "autoscaler", "--scan-interval", "1s", *flags):
            eventually(lambda: _group_status(stage.api, "broken").get("backOff", {}) != {}, timeout=180)
            up.await_running(stage, "db", 3)
            eventually(lambda: bool(_group_status(stage.api, "general").get("remembered", {}).get("csiDrivers")))
        stage.api.create(make.pod("huge", labels={"app": "huge"}, cpu="64"))
        eventually(lambda: "conditions" in stage.api.get("Pod", "huge")["status"])
        (FIXTURES / "snapshot.json").write_bytes(install.output("snapshot"))
        _add_fleet(stage)
        with install.killed_after("run", "--controllers", "placement", "--resync", "1s", *flags):
            path = f"/apis/{hubs.OWN}/namespaces/{hubs.TEAM}/fleetworkloads"
            eventually(
                lambda: stage.api.call("GET", f"{path}/shop").get("status", {}).get("readyReplicas") == 2, timeout=180
            )
            eventually(lambda: "status" in stage.api.call("GET", f"{path}/orphan"))
        kinds = ("NodeGroup", "Region", "PlacementPolicy", "LocationTable", "FleetWorkload", "FleetDecision")
        objects = [each for kind in kinds for each in _stored(stage.api, kind, **_OWN)]
        objects += _stored(
            stage.api, "ClusterProfile", api_version="multicluster.x-k8s.io/v1alpha1", namespace=hubs.ADMIN
        )
        objects += _stored(stage.api, "Cache", api_version="example.org/v1", namespace=hubs.TEAM)
        # With no nodes or machine pools here, only what a group's status remembers can give these pods a node.
        write("resources", _as_list([*objects, make.storage_class(), burst("db", 3)]))


def _group_status(api, name):
    return api.get("NodeGroup", name, **_OWN).get("status", {})


def _add_groups(api):
    notes = machines.sizes() | machines.ROOM | machines.SLOTS
    template = {
        "labels": {"tier": "spot"},
        "taints": [{"key": "spot", "value": "true", "effect": "PreferNoSchedule"}],
        "csiDrivers": [{"name": make.EBS, "attachLimit": 5}, {"name": "efs.csi.aws.com", "unlimited": True}],
    }
    api.create(
        machines.deployment("broken", notes=notes | {"sandbox.berth.dev/machines-fail": ""}),
        make.node_group("broken", template, pricePerHour=0.1, priority=1, maxSize=10),
        machines.deployment("general", notes=notes),
        make.node_group("general", pricePerHour=0.2, minSize=0, maxSize=10),
        burst("db", 3),
        make.budget("db", {"app": "db"}, maxUnavailable=1),
    )


def _add_fleet(stage):
    api, rbac = stage.api, "rbac.authorization.k8s.io"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    caches = {"group": "example.org", "scope": "Namespaced", "names": {"kind": "Cache", "plural": "caches"}}
    caches["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    cache = {"apiVersion": "example.org/v1", "kind": "Cache"}
    kubeconfig = stage.account("member", stage.rules_of("reader", "member")).read_text()
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "name": "deployer", "namespace": hubs.TEAM}
    api.create(
        make.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "caches.example.org", spec=caches),
        [make.manifest("v1", "Namespace", name) for name in (hubs.ADMIN, hubs.TEAM)],
        make.manifest(f"{rbac}/v1", "RoleBinding", f"{hubs.TEAM}/deployer", roleRef=role, subjects=[subject]),
        hubs.secret(f"{hubs.ADMIN}/fra", stringData={"kubeconfig": kubeconfig}),
        hubs.profile("fra", "eu-central-1", meta={"annotations": {"berth.dev/kubeconfig-secret": "fra"}}),
        hubs.REGIONS,
        hubs.policy(
            ("europe", 2),
            "america",
            residency=["DE"],
            serviceAccountName="deployer",
            regionFields=[cache | {"path": "spec.region"}],
            failover={"enabled": True, "after": "10m"},
        ),
        hubs.table(
            fields=[{"groups": ["example.org"], "kinds": ["Cache"], "provider": "aws", "region": ["spec.region"]}],
            regions=[{"provider": "metal", "region": "basement", "country": "DE", "latitude": 50.1, "longitude": 8.7}],
            declared=[cache | {"name": "shared", "locations": [{"provider": "aws", "region": "eu-central-1"}]}],
        ),
    )
    eventually(lambda: api.call("GET", path_of("Cache", api_version="example.org/v1"))["items"] == [])
    shared = make.manifest("example.org/v1", "Cache", f"{hubs.TEAM}/shared", spec={"region": "eu-central-1"})
    api.create(shared)
    claim = cache | {"metadata": {"name": "cache-${ordinal}"}}
    for workload in (
        hubs.workload(shared, replicas=2, claims=[claim], manifests=[hubs.app("${instance.name}")]),
        hubs.workload(name="orphan", policyName="absent"),
    ):
        api.call("POST", f"/apis/{hubs.OWN}/namespaces/{hubs.TEAM}/fleetworkloads", workload)
