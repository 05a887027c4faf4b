"""A node: containerd and a kubelet in namespaces of their own, joined to the control plane by a veth pair."""

import json
import subprocess
import uuid

import psutil

from berth.limits.cgroup_values import cgroupfs_path
from berth.limits.stock import QoS
from tests.api import HANG_SECONDS, eventually
from tests.nodes.cgroups import MOUNTS, Cgroup, mount_commands
from tests.nodes.images import CODE, PAUSE, code_folder, image_archive
from tests.nodes.isolation import require_user_namespace

NAMESPACES = ("--mount", "--net", "--pid", "--ipc", "--uts", "--cgroup")
CONTAINERD = """version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{bin_dir = "{code}/debian/usr/lib/cni", conf_dir = "{folder}/cni"}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{folder}/container.json"
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupDriver": "cgroupfs",
    "failCgroupV1": False,
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "resolvConf": "",
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "100Mi"},
    "volumePluginDir": "/var/lib/volume-plugins",
}


def shell(*commands, prefix=()):
    done = subprocess.run([*prefix, "sh", "-ec", "\n".join(commands)], capture_output=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


class Node:
    """Its disk is `folder`, where `lib` is its /var/lib and `log` its /var/log."""

    def __init__(self, name, number, folder, kubeconfig):
        self.name, self.folder, self._kubeconfig = name, folder, kubeconfig
        self._gateway, self._address, self._pods = f"10.99.{number}.1", f"10.99.{number}.2", f"10.244.{number}.0/24"
        self._cgroup, self._processes = Cgroup(name), []
        for each in ("lib/rig", "log", "cni"):
            (folder / each).mkdir(parents=True)
        self._write_configuration()

    def _write_configuration(self):
        addresses = {"type": "host-local", "subnet": self._pods, "dataDir": "/run/ipam"}
        plugin = {"type": "ptp", "ipam": addresses | {"routes": [{"dst": "0.0.0.0/0"}]}}
        container = json.loads(shell("ctr oci spec"))
        del container["process"]["rlimits"]
        for source, path in (("/usr", "/usr"), (str(code_folder()), CODE)):
            container["mounts"].append({"destination": path, "source": source, "options": ["rbind", "ro"]})
        for name, text in {
            "cni/rig.conflist": json.dumps({"cniVersion": "0.4.0", "name": "rig", "plugins": [plugin]}),
            "container.json": json.dumps(container),
            "containerd.toml": CONTAINERD.format(pause=PAUSE, code=code_folder(), folder=self.folder),
            "kubelet.json": json.dumps(KUBELET),
        }.items():
            (self.folder / name).write_text(text)
        (self.folder / "images.tar").write_bytes(image_archive())

    def boot(self):
        require_user_namespace()
        self._start_init()
        (self.folder / "boot_id").write_text(f"{uuid.uuid4()}\n")
        link = f"to-{self.name}"
        shell(
            f"ip link add {link} type veth peer name eth0 netns {self._init.pid}",
            f"ip address add {self._gateway}/24 dev {link}; ip link set {link} up",
            f"ip route add {self._pods} via {self._address} dev {link}",
        )
        self._run(
            *mount_commands(),
            "mount -t tmpfs run /run; mount --bind lib /var/lib; mount --bind log /var/log",
            "mount --bind boot_id /proc/sys/kernel/random/boot_id; mount --make-rshared /",
            f"ip link set lo up; ip address add {self._address}/24 dev eth0; ip link set eth0 up",
            f"ip route add default via {self._gateway}",
        )
        self._start("containerd", "--config=containerd.toml")
        eventually(lambda: self._run("ctr version"))
        self._run("ctr --namespace k8s.io images import images.tar")
        flags = [f"--kubeconfig={self._kubeconfig}", f"--node-ip={self._address}", f"--node-labels=pool={self.name}"]
        self._start("kubelet", f"--config={self.folder}/kubelet.json", f"--hostname-override={self.name}", *flags)

    def power_off(self):
        """Ends all its processes at once, so that none removes a socket or tells the API server."""
        if self._processes:
            shell(f"ip link delete to-{self.name}")
            self._init.kill()
            while self._processes:
                self._processes.pop().wait(HANG_SECONDS)
        self._cgroup.remove()

    def pod_limits(self, pod):
        """The CPU quota and the memory limit of a Burstable pod's cgroup, where None is unlimited."""
        path = f"{self.name}/{cgroupfs_path(QoS.BURSTABLE, pod['metadata']['uid'])}"
        quota = int((MOUNTS / "cpu" / path / "cpu.cfs_quota_us").read_text())
        memory = int((MOUNTS / "memory" / path / "memory.limit_in_bytes").read_text())
        return quota if quota > 0 else None, memory if memory < 2**62 else None

    def logs(self):
        return [*self.folder.glob("*.log"), *self.folder.glob("log/pods/*/*/*.log")]

    def _start_init(self):
        self._cgroup.make()
        idle = "echo; while :; do sleep 3600 & wait; done"
        command = ["unshare", *NAMESPACES, "--mount-proc", "--kill-child", "bash", "-c", idle]
        with (self.folder / "init.log").open("a") as log:
            options = {"stdout": subprocess.PIPE, "stderr": log, "preexec_fn": self._cgroup.join}
            parent = subprocess.Popen(command, cwd=self.folder, **options)
        with parent.stdout:
            assert parent.stdout.readline(), (self.folder / "init.log").read_text()
        self._processes.append(parent)
        (self._init,) = psutil.Process(parent.pid).children()
        self._inside = ["nsenter", f"--target={self._init.pid}", *NAMESPACES, "--wd"]

    def _run(self, *commands):
        return shell(*commands, prefix=self._inside)

    def _start(self, program, *flags):
        require_user_namespace()
        with (self.folder / f"{program}.log").open("a") as log:
            options = {"stdout": log, "stderr": log, "preexec_fn": self._cgroup.join}
            self._processes.append(subprocess.Popen([*self._inside, program, *flags], **options))
