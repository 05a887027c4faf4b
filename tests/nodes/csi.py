"""Installs the rig's CSI driver: a DaemonSet of csi_plugin.py, and a thread in place of the external attacher."""

import contextlib
import threading

from tests import builders as make
from tests.api import Api, RefusedError, eventually, path_of
from tests.nodes.cluster import is_ready
from tests.nodes.images import CODE, IDLE, IMAGE

DRIVER, LIMIT = "disk.rig.invalid", 2
KUBELET = "/var/lib/kubelet"
OWN = {"namespace": "kube-system"}


def node_plugin():
    debian, port = f"{CODE}/debian/usr/lib", 9808
    folders = {
        "csi": (f"{KUBELET}/plugins/{DRIVER}/", "/csi"),
        "registration": (f"{KUBELET}/plugins_registry/", "/registration"),
        "pods": (f"{KUBELET}/pods", f"{KUBELET}/pods"),
        "rig": ("/var/lib/rig", "/rig"),
    }
    container = {
        "name": "plugin",
        "image": IMAGE,
        "command": ["python3", "-P", f"{CODE}/berth/tests/nodes/csi_plugin.py"],
        "args": [
            *(f"--name={DRIVER}", "--node=$(NODE)", f"--limit={LIMIT}", f"--health-port={port}"),
            f"--kubelet-registration-path={KUBELET}/plugins/{DRIVER}/csi.sock",
        ],
        "env": [
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "PYTHONPATH", "value": f"{debian}/python3/dist-packages:/usr/lib/python3/dist-packages"},
            {"name": "LD_LIBRARY_PATH", "value": f"{debian}/x86_64-linux-gnu"},
        ],
        "securityContext": {"runAsUser": 0},
        "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
        "volumeMounts": [{"name": name, "mountPath": path} for name, (_, path) in folders.items()],
    }
    volumes = [
        {"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}} for name, (path, _) in folders.items()
    ]
    spec = {"containers": [container], "volumes": volumes, "tolerations": [{"operator": "Exists"}]}
    return make.workload("DaemonSet", "kube-system/csi-node", spec)


def disk(name):
    return [make.claim(name, volumeName=name), make.volume(name, driver=DRIVER)]


def using(claim, **spec):
    """The spec of a pod that mounts the claim, and does nothing."""
    container = {
        "name": "main",
        "image": IMAGE,
        "command": IDLE,
        "volumeMounts": [{"name": "v0", "mountPath": "/data"}],
    }
    return make.pod_spec(claims=[claim], containers=[container], **spec)


class CsiDriver:
    """Use it with `with`. The plugin is down on every node until `start`."""

    def __init__(self, cluster):
        self._cluster, self._done = cluster, threading.Event()
        self._attacher = threading.Thread(target=self._attach)

    def __enter__(self):
        for node in self._cluster.nodes:
            self._switch(node).touch()
        driver = make.manifest("storage.k8s.io/v1", "CSIDriver", DRIVER, spec={"attachRequired": True})
        self._cluster.api.create(driver, make.storage_class(provisioner=DRIVER), node_plugin())
        self._attacher.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._attacher.join()

    def start(self, node):
        self._switch(node).unlink(missing_ok=True)
        eventually(lambda: self.is_listed(node) and is_ready(self.pod_on(node)))

    def crash(self, node):
        """Ends the plugin with its sockets left in place, and keeps it down until `start`."""
        self._switch(node).touch()

    def is_listed(self, node):
        return DRIVER in [each["name"] for each in self._cluster.api.get("CSINode", node)["spec"]["drivers"] or ()]

    def pod_on(self, node):
        pods = self._cluster.api.list("Pod", **OWN)
        return {pod["spec"].get("nodeName"): pod for pod in pods}[node]

    def failed_probes(self, node):
        name, events = self.pod_on(node)["metadata"]["name"], self._cluster.api.list("Event", **OWN)
        return sum(
            each["count"] for each in events if (each["involvedObject"]["name"], each["reason"]) == (name, "Unhealthy")
        )

    def _switch(self, node):
        return self._cluster.nodes[node].folder / "lib/rig/driver-down"

    def _attach(self):
        api = Api(self._cluster.plane)
        while not self._done.wait(0.5):
            for found in api.list("VolumeAttachment"):
                if not found["status"]["attached"]:
                    with contextlib.suppress(RefusedError):  # deleted since
                        path = path_of("VolumeAttachment", found["metadata"]["name"])
                        api.call("PATCH", f"{path}/status", {"status": {"attached": True}})
