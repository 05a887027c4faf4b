"""A sandbox, the Berth processes on it, and what the cluster shows of their work."""

import base64
import subprocess
import sys
import urllib.request
import uuid
from collections import Counter

import yaml

from berth.sandbox.certificates import write_certificate
from berth.sandbox.control_plane import free_ports, remove_sandbox
from berth.sandbox.load import read_manifests
from berth.sandbox.settings import DRIVER_DELAY, DRIVERS, KILLED_DRIVERS, Delays
from berth.sandbox.up import start_sandbox
from tests import builders as make
from tests.api import HANG_SECONDS, Api, eventually, path_of, scheduled_condition

BERTH = [sys.executable, "-m", "berth"]
QUICK = Delays(pod_start=0.1, pod_stop=0.1, driver=0.1, detach=0.1, machine=0.1)


def csi_node(name, limit, delay="0", **fields):
    """A node whose driver registers after the delay, and whose cloud attaches no more than the limit."""
    annotations = {DRIVERS: f"{make.EBS}={limit}", DRIVER_DELAY: delay}
    return make.node(name, zone="a", meta={"annotations": annotations}, **fields)


def csi_daemon_set():
    """The driver's node plugin. With it, a driver that is killed or whose node has rebooted has an unready pod."""
    return make.workload("DaemonSet", "kube-system/csi-node", make.csi_plugin_spec())


def burst(name, replicas, **pod_fields):
    """A StatefulSet whose pods, with one volume each, are all created at once."""
    workload = make.stateful_set(name, replicas, cpu="10m", memory="10Mi", **pod_fields)
    workload["spec"]["podManagementPolicy"] = "Parallel"
    return workload


class Running:
    """A Berth command in the background, with its output in a log file."""

    def __init__(self, arguments, log, with_metrics=True):
        (self.port,) = free_ports(1)
        self.log, metrics = log, ["--metrics-listen", f":{self.port}"] * with_metrics
        with log.open("w") as file:
            # Linux shares the CPU by session. In pytest's, it would get far less than each control plane program does.
            command = [*BERTH, *arguments, *metrics]
            self.process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)

    def fetch(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=HANG_SECONDS) as response:
            return response.read().decode()

    def metric(self, name, label=""):
        samples = (line.rpartition(" ") for line in self.fetch("/metrics").splitlines())
        return sum(float(value) for key, _, value in samples if key.partition("{")[0] == name and label in key)

    def leading(self, controllers=1):
        eventually(lambda: self.metric("berth_leader") == controllers)
        return self

    def wait(self):
        """Returns the exit status."""
        return self.process.wait(HANG_SECONDS)

    def stop(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        self.wait()


class Stage:
    """A sandbox, and the Berth processes that a test has started on it."""

    def __init__(self, folder):
        self.folder = folder
        self.running = []
        self._accounts = {}

    def up(self, *manifests, delays=QUICK, scheduler=True):
        (dump := self.folder / "dump.json").write_text(make.as_list(*manifests))
        self.sandbox = start_sandbox(self.folder / "sandbox", read_manifests([str(dump)])[0], delays, scheduler)
        assert self.sandbox.refused == []
        self.plane, self.api = self.sandbox.plane, Api(self.sandbox.plane)
        return self.api

    def close(self):
        self._kill_berth()
        remove_sandbox(self.folder / "sandbox")

    def clear(self):
        """Kills Berth, and deletes the webhook, StatefulSets, volumes and nodes, so that another test can follow."""
        self._kill_berth()
        self._delete_all("ValidatingWebhookConfiguration", api_version="admissionregistration.k8s.io/v1")
        for kind in ("StatefulSet", "Pod", "PersistentVolumeClaim"):
            self._delete_all(kind)
        eventually(lambda: self.api.list("VolumeAttachment") == self.api.list("PersistentVolume") == [])
        for kind in ("Node", "CSINode", "Lease", "Event"):
            self._delete_all(kind)

    def _delete_all(self, kind, **where):
        def is_gone():
            self.api.call("DELETE", path_of(kind, **where))
            return self.api.list(kind, **where) == []

        eventually(is_gone)

    def _kill_berth(self):
        for running in self.running:
            running.kill()
            print(running.log.read_text()[-4000:])  # pytest shows it if the test failed
        self.running.clear()

    def berth(self, *arguments, kubeconfig=None):
        """Runs a command to its end."""
        command = [*BERTH, *arguments, "--kubeconfig", kubeconfig or self.plane.kubeconfig]
        return subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)

    def run(self, controllers, *flags, kubeconfig=None):
        command = ["run", "--controllers", controllers, "--kubeconfig", kubeconfig or self.plane.kubeconfig]
        self.running.append(Running([*command, *flags], self.folder / f"berth-{len(self.running)}.log"))
        return self.running[-1]

    def guard(self, *flags, controllers="guard", kubeconfig=None, port=None):
        certificate, key = self.folder / "webhook.crt", self.folder / "webhook.key"
        if not certificate.exists():
            write_certificate(certificate, key)
        port = port or free_ports(1)[0]
        tls = ["--listen", f"127.0.0.1:{port}", "--tls-cert", certificate, "--tls-key", key]
        running = self.run(controllers, *tls, *flags, kubeconfig=kubeconfig)
        running.webhook_port = port
        return running

    def install_webhook(self, guard):
        """Registers the guard's webhook, and returns once the API server calls it."""
        url = f"https://127.0.0.1:{guard.webhook_port}/validate-binding"
        authority = base64.b64encode((self.folder / "webhook.crt").read_bytes()).decode()
        webhook = {
            "name": "guard.berth.dev",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": authority},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
            ],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Fail",
            "timeoutSeconds": 30,
        }
        kind = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
        self.api.create(make.manifest(*kind, "berth-guard", webhooks=[webhook]))

        def is_called():
            self.api.create(make.pod("probe", schedulerName="nobody"))
            try:
                self.bind("probe", "nowhere")  # refused until the guard listens
            finally:
                self.api.call("DELETE", "/api/v1/namespaces/default/pods/probe?gracePeriodSeconds=0")
            return guard.metric("berth_guard_bindings_total") > 0

        eventually(is_called)

    def bind(self, pod, node, query=""):
        body = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        self.api.call("POST", f"/api/v1/namespaces/default/pods/{pod}/binding{query}", body)

    def account(self, name, rules):
        """A kubeconfig for a service account with only these rights."""
        rbac, subject = "rbac.authorization.k8s.io", {"kind": "ServiceAccount", "name": name, "namespace": "default"}
        role = {"apiGroup": rbac, "kind": "ClusterRole", "name": name}
        self.api.create(
            make.manifest("v1", "ServiceAccount", name),
            make.manifest(f"{rbac}/v1", "ClusterRole", name, rules=rules),
            make.manifest(f"{rbac}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=[subject]),
        )
        for rule in rules[:1]:
            eventually(lambda rule=rule: self._is_allowed(name, rule))  # the authorizer reads a cache
        issued = self.api.call("POST", f"/api/v1/namespaces/default/serviceaccounts/{name}/token", {"spec": {}})
        return self.plane.write_kubeconfig(name, issued["status"]["token"])

    def _is_allowed(self, account, rule):
        resource, _, subresource = rule["resources"][0].partition("/")
        asked = {"group": rule["apiGroups"][0], "resource": resource, "subresource": subresource}
        asked |= {"verb": rule["verbs"][0], "name": rule.get("resourceNames", [""])[0]}
        spec = {"user": f"system:serviceaccount:default:{account}", "resourceAttributes": asked}
        review = self.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    def rules_of(self, *roles):
        with (make.EXAMPLES / "rbac.yaml").open() as file:
            rules = {found["metadata"]["name"]: found["rules"] for found in yaml.safe_load_all(file)}
        return [rule for role in roles for rule in rules[f"berth-{role}"]]

    def account_for(self, controller):
        """A kubeconfig with the rights that examples/rbac.yaml gives the controller."""
        if controller not in self._accounts:
            self._accounts[controller] = self.account(f"berth-{controller}", self.rules_of("reader", controller))
        return self._accounts[controller]

    def pod_counts(self):
        """Running pods by node. Other bound pods count as stuck, and the rest by their condition's reason."""
        return dict(
            Counter(
                pod["spec"]["nodeName"]
                if pod["status"]["phase"] == "Running"
                else "stuck"
                if "nodeName" in pod["spec"]
                else scheduled_condition(pod).get("reason", "new")
                for pod in self.api.list("Pod")
            )
        )

    def settles_at(self, expected):
        def check():
            assert self.pod_counts() == expected

        eventually(check, every=1)

    def bound_per_node(self):
        return Counter(pod["spec"]["nodeName"] for pod in self.api.list("Pod") if "nodeName" in pod["spec"])

    def taints(self):
        listed = {node["metadata"]["name"]: node["spec"].get("taints", []) for node in self.api.list("Node")}
        return {name: sorted(taint["effect"] for taint in taints) for name, taints in listed.items() if taints}

    def events(self, reason):
        return [event for event in self.api.list("Event") if event["reason"] == reason]

    def set_driver_delay(self, node, delay):
        self.api.patch("Node", node, {"metadata": {"annotations": {DRIVER_DELAY: delay}}})

    def stop_driver(self, node):
        """Unregisters the node's CSI driver, until `set_driver_delay` shortens its delay."""
        self.set_driver_delay(node, "1h")
        # The simulator sees nodes in order. Once it has made a later one ready, it knows of the new delay.
        self.api.create(make.node("later", unschedulable=True))
        eventually(lambda: "Ready" in [each["type"] for each in self.api.get("Node", "later")["status"]["conditions"]])
        self.api.delete("Node", "later")
        self.api.patch("CSINode", node, {"spec": {"drivers": []}})

    def kill_driver(self, node):
        """Kills the node's CSI driver until `revive_driver`. Its entry in the CSINode stays."""
        self.api.patch("Node", node, {"metadata": {"annotations": {KILLED_DRIVERS: make.EBS}}})

    def revive_driver(self, node):
        self.api.patch("Node", node, {"metadata": {"annotations": {KILLED_DRIVERS: None}}})

    def reboot(self, node):
        """Gives the node a new boot ID. Its drivers come back after their delay."""
        booted = {"status": {"nodeInfo": {"bootID": str(uuid.uuid4())}}}
        self.api.call("PATCH", f"{path_of('Node', node)}/status", booted)

    def drivers_ready(self, *nodes):
        """Waits until the pods of `csi_daemon_set` are ready on exactly these nodes."""

        def check():
            listed = self.api.list("Pod", namespace="kube-system")
            pods = make.typed([{"apiVersion": "v1", "kind": "Pod"} | pod for pod in listed])
            assert {pod.node_name for pod in pods if pod.ready} == set(nodes)

        eventually(check)

    def nodes_settled(self, with_driver):
        """Waits until no node is tainted, and exactly these nodes have registered a CSI driver."""

        def check():
            assert {
                found["metadata"]["name"] for found in self.api.list("CSINode") if found["spec"]["drivers"]
            } == with_driver
            assert self.taints() == {}

        eventually(check)
