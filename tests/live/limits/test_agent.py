"""The agent between the real API server and the real kernel, in a cgroup subtree of the test's own, or on files."""

import os
import subprocess
import sys

import pytest

from tests import builders as make
from tests.api import HANG_SECONDS, eventually
from tests.limits.pods import BARE, OPT_IN, container, pod
from tests.limits.trees import files_of_v2, make_real, real_v1, write
from tests.live.stage import Running

MI = 2**20
HOG = "data = b'x' * (150 * 2**20)"
SPIN = "import time\nwhile time.process_time() < 0.4: pass"
MAIN = container("main", {"cpu": "200m", "memory": "64Mi"}, cpu="10m", memory="10Mi")


@pytest.fixture(scope="module")
def node(shared_stage):
    with real_v1(shared_stage.folder / "cgroups") as root:
        shared_stage.up(make.node("a"), make.node("b"), scheduler=False)
        account = shared_stage.account("agent", shared_stage.rules_of("agent"))
        command = ["agent", "--node", "a", "--cgroup-root", root, "--resync", "200ms", "--kubeconfig", account]
        shared_stage.running.append(Running(command, shared_stage.folder / "agent.log"))
        yield Node(shared_stage, root)


class Node:
    """Plays the kubelet's and the runtime's part."""

    def __init__(self, stage, root):
        self.stage, self.api, self.root, self.paths = stage, stage.api, root, {}

    def start(self, name, on="a", cgroup=True, **fields):
        self.api.create(pod([MAIN, BARE], name=name, nodeName=on, **fields))
        path = self.paths[name] = f"kubepods/burstable/pod{self.api.get('Pod', name)['metadata']['uid']}"
        for each in ("main", "bare") if cgroup else ():
            make_real(self.root, f"{path}/{each}")

    def file(self, name, file):
        return self.root / file.rpartition("/")[2].partition(".")[0] / self.paths[name] / file

    def limits(self, name):
        memory = int(self.file(name, "memory.limit_in_bytes").read_text())
        return int(self.file(name, "cpu.cfs_quota_us").read_text()), memory if memory < 2**62 else None

    def in_bare(self, name, code, **options):
        joins = "".join(
            f"open('{self.root}/{each}/{self.paths[name]}/bare/cgroup.procs', 'w').write('0')\n"
            for each in ("cpu", "memory")
        )
        return subprocess.Popen([sys.executable, "-S", "-c", joins + code], **options)

    def complaints(self, name):
        return [
            each["message"] for each in self.stage.events("SharedLimitFailed") if each["involvedObject"]["name"] == name
        ]


def test_a_hog_in_the_bare_container_is_killed_at_the_budget_and_survives_without_the_opt_in(node):
    node.start("plain", notes={})
    node.start("elsewhere", on="b")
    node.start("shared")
    eventually(lambda: node.limits("shared") == (20_000, 64 * MI))
    assert [node.in_bare(name, HOG).wait(HANG_SECONDS) for name in ("shared", "plain")] == [-9, 0]
    assert int(node.file("shared", "memory.max_usage_in_bytes").read_text()) == pytest.approx(64 * MI, rel=0.02)
    assert [node.limits(name) for name in ("plain", "elsewhere")] == [(-1, None)] * 2


def test_cpu_is_throttled_to_the_budget(node):
    node.start("busy")
    eventually(lambda: node.limits("busy")[0] == 20_000)

    def spin():
        assert node.in_bare("busy", SPIN).wait(HANG_SECONDS) == 0
        return {
            name: int(count) for name, count in map(str.split, node.file("busy", "cpu.stat").read_text().splitlines())
        }

    # At 20 ms in each period, 400 ms of work takes 20 of them, less what the start and the first period gave.
    assert spin()["nr_periods"] >= 15
    eventually(lambda: spin()["nr_throttled"] > 0)  # a busy machine may give it less than its quota for a while


def test_it_follows_a_resize_repairs_drift_and_lets_go_of_a_pod_that_opts_out(node):
    node.start("moving")
    eventually(lambda: node.limits("moving") == (20_000, 64 * MI))
    eventually(lambda: node.api.get("Pod", "moving")["status"]["phase"] == "Running")
    stored = node.api.get("Pod", "moving")
    statuses = [each | {"resources": {}} for each in stored["status"]["containerStatuses"]]  # shows that it can resize
    node.api.call("PATCH", "/api/v1/namespaces/default/pods/moving/status", {"status": {"containerStatuses": statuses}})
    stored["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "700m", "memory": "96Mi"}
    del stored["metadata"]["resourceVersion"]
    node.api.call("PUT", "/api/v1/namespaces/default/pods/moving/resize", stored)
    eventually(lambda: node.limits("moving") == (70_000, 96 * MI))
    node.file("moving", "memory.limit_in_bytes").write_text("-1")
    eventually(lambda: node.limits("moving") == (70_000, 96 * MI))
    node.api.patch("Pod", "moving", {"metadata": {"annotations": dict.fromkeys(OPT_IN)}})
    eventually(lambda: node.limits("moving") == (-1, None))


def test_it_goes_below_neither_a_childs_quota_nor_the_memory_in_use_and_says_so(node):
    node.start("late", notes={})
    node.file("late", "main/cpu.cfs_quota_us").write_text("50000")
    hog = node.in_bare("late", f"{HOG}\nprint(flush=True)\ninput()", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        hog.stdout.readline()
        node.api.patch("Pod", "late", {"metadata": {"annotations": OPT_IN}})
        eventually(lambda: len(node.complaints("late")) == 2)
        assert (
            node.limits("late"),
            node.stage.running[0].metric("berth_agent_failures_total", "memory-in-use") > 0,
        ) == ((50_000, None), True)
    finally:
        hog.communicate(b"\n")
    assert hog.returncode == 0
    eventually(lambda: node.limits("late") == (50_000, 64 * MI))


def test_a_running_pod_with_no_cgroup_becomes_an_event(node):
    node.start("lost", cgroup=False)
    eventually(lambda: ["--kubelet-cgroup-root" in message for message in node.complaints("lost")] == [True])


class Installed:
    """An agent with its own DaemonSet, account and node, all of one name, on files laid out as cgroup v2."""

    SHARED, UNLIMITED = ["20000", str(64 * MI)], ["max", "max"]

    def __init__(self, stage, name):
        self.stage, self.api, self.name, self.root = stage, stage.api, name, stage.folder / name
        own = {"resourceNames": [name]}
        rules = [
            *stage.rules_of("agent"),
            {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]},
            {"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["get"], **own},
            {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["watch"], **own},
        ]
        self.flags = ["agent", "--node", name, "--cgroup-root", self.root]
        self.account = stage.account(name, rules)
        template = make.pod_spec(serviceAccountName=name, nodeSelector={"pool": name})
        self.api.create(make.node(name, labels={"pool": name}), make.workload("DaemonSet", name, template))
        self.cgroup = self.add_pod(name)

    def add_pod(self, name, **fields):
        self.api.create(pod([MAIN, BARE], name=name, nodeName=self.name, **fields))
        return files_of_v2(self.root, f"kubepods/burstable/pod{self.api.get('Pod', name)['metadata']['uid']}")

    def start(self):
        command = [*self.flags, "--daemonset", f"default/{self.name}", "--kubeconfig", self.account]
        self.stage.running.append(Running(command, self.stage.folder / f"{self.name}.log"))
        return self.stage.running[-1]

    def enforcing(self):
        running = self.start()
        eventually(lambda: self.limits() == self.SHARED and running.fetch("/readyz"))
        return running

    def limits(self, cgroup=None):
        return [((cgroup or self.cgroup) / name).read_text().split()[0] for name in ("cpu.max", "memory.max")]

    def revoke_rights(self):
        self.api.delete("ClusterRoleBinding", self.name, api_version="rbac.authorization.k8s.io/v1")
        eventually(lambda: not self.stage._is_allowed(self.name, self.stage.rules_of("agent")[0]))


def test_limits_outlive_a_restart_and_an_opt_out_in_between_is_honoured(node):
    agent = Installed(node.stage, "restarted")
    assert (agent.enforcing().stop(), agent.limits()) == (0, agent.SHARED)
    agent.api.patch("Pod", "restarted", {"metadata": {"annotations": dict.fromkeys(OPT_IN)}})
    agent.start()
    eventually(lambda: agent.limits() == agent.UNLIMITED and os.listxattr(agent.cgroup) == [])


@pytest.mark.parametrize("how", ["deleted", "deselected"])
def test_an_agent_that_its_daemonset_will_not_replace_restores_the_kubelets_limits(node, how):
    agent = Installed(node.stage, how)
    running = agent.enforcing()
    if how == "deleted":
        agent.api.delete("DaemonSet", how)
    else:
        agent.api.patch("Node", how, {"metadata": {"labels": {"pool": None}}})
    assert (running.stop(), agent.limits()) == (0, agent.UNLIMITED)


def test_an_uninstall_restores_them_though_it_takes_the_agents_rights_first(node):
    agent = Installed(node.stage, "uninstalled")
    running = agent.enforcing()
    agent.revoke_rights()
    for kind in ("DaemonSet", "ServiceAccount"):
        agent.api.delete(kind, "uninstalled")
    assert (running.stop(), agent.limits()) == (0, agent.UNLIMITED)


def test_a_refusal_alone_is_not_taken_for_an_uninstall(node):
    agent = Installed(node.stage, "refused")
    running = agent.enforcing()
    agent.revoke_rights()
    assert (running.stop(), agent.limits()) == (0, agent.SHARED)


def test_restore_lifts_a_shared_limit_that_has_no_record_and_no_other_limit(node):
    agent = Installed(node.stage, "by-hand")
    others = agent.add_pod("limited-by-another", notes={})
    for cgroup in (agent.cgroup, others):
        write(cgroup, {"cpu.max": "20000 100000", "memory.max": 64 * MI})
    done = node.stage.berth(*agent.flags, "--restore", kubeconfig=agent.account)
    assert (done.returncode, agent.limits(), agent.limits(others)) == (0, agent.UNLIMITED, agent.SHARED)
    (agent.cgroup / "cpu.max").unlink()
    done = node.stage.berth(*agent.flags, "--restore", kubeconfig=agent.account)
    assert (done.returncode, "restored for these pods: default/by-hand." in done.stderr) == (3, True)
