"""A control plane with real nodes, in the rig's network namespace."""

import json

from berth.sandbox.control_plane import ControlPlane
from tests import builders as make
from tests.api import Api, eventually
from tests.chart.helm import NAMESPACE, Helm, on
from tests.live.stage import Stage
from tests.nodes.images import IMAGE
from tests.nodes.isolation import require_user_namespace
from tests.nodes.node import Node, shell

# The API server has the address of its own Service, so that pods reach it with no kube-proxy.
SERVER = "10.96.0.1"


def is_ready(found):
    """Of a node or a pod."""
    return any((each["type"], each["status"]) == ("Ready", "True") for each in found["status"].get("conditions", ()))


class Cluster(Stage):
    def __init__(self, folder):
        require_user_namespace()
        super().__init__(folder)
        self.nodes = {}

    def start(self, *names):
        self._start_control_plane()
        self.api, self.helm = Api(self.plane), Helm(self.folder, self.plane.kubeconfig)
        config = json.loads(self.plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://{SERVER}"
        (kubeconfig := self.folder / "kubelet.kubeconfig").write_text(json.dumps(config))
        for number, name in enumerate(names, 1):
            self.nodes[name] = Node(name, number, self.folder / name, kubeconfig)
            self.nodes[name].boot()
        eventually(lambda: sum(map(is_ready, self.api.list("Node"))) == len(names) and not self.taints())
        self.api.create(make.manifest("v1", "Namespace", NAMESPACE))
        eventually(lambda: self.api.get("ServiceAccount", "default"))

    def _start_control_plane(self):
        plane = self.plane = ControlPlane(self.folder / "sandbox")
        shell(
            f"ip link set lo up; ip address replace {SERVER}/32 dev lo; cd {plane.folder}",
            "openssl req -x509 -key serving.key -out serving.crt -subj /CN=rig"
            f" -addext subjectAltName=IP:127.0.0.1,IP:{SERVER}",
        )
        plane.port = 443
        plane.write_kubeconfig("admin", json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"])
        plane.start_etcd()
        plane.start_api_server(
            ["--bind-address=0.0.0.0", f"--advertise-address={SERVER}", "--enable-aggregator-routing"]
        )
        # The sandbox's own flags switch off endpoints and heartbeats, which real nodes have.
        flags = [f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        flags += ["--root-ca-file=serving.crt", "--flex-volume-plugin-dir=volume-plugins"]
        plane.processes.start("kube-controller-manager", [plane.binaries / "kube-controller-manager", *flags])
        plane.start_scheduler()

    def close(self):
        for node in self.nodes.values():
            node.power_off()
        super().close()

    def install(self, component, **values):
        """Installs or upgrades the chart with this one component, and waits until its pods are ready."""
        repository, _, tag = IMAGE.partition(":")
        image = {"repository": repository, "tag": tag}
        self.helm.run("upgrade", on(component, image=image, **{component: values}), "--install", "--wait")

    def pod(self, name):
        return self.api.get("Pod", name)

    def describe(self):
        """The events and the end of each log, for a test that failed."""
        events = [each for each in self.api.list("Event", namespace="") if each["reason"] != "MissingClusterDNS"]
        lines = [f"{each['involvedObject']['name']}: {each['reason']}: {each.get('message')}" for each in events]
        for log in (log for node in self.nodes.values() for log in node.logs()):
            lines += [f"--- {log.relative_to(self.folder)}", *log.read_text(errors="replace").splitlines()[-15:]]
        return "\n".join(line[:400] for line in lines)
