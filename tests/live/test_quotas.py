"""Seeded random quotas, pods and claims, compared with the real API server and quota controller.

QUOTA_NAMESPACES=600 runs more of them, and `pytest -s` prints the counts.
"""

import json
import os
import random
import re
from collections import Counter

import pytest
from msgspec.structs import replace

from berth.cluster.admission.claims import add_claim
from berth.cluster.admission.pods import PodAdmission
from berth.cluster.admission.quotas import quota_refusals
from berth.cluster.load import load_cluster
from berth.config.target import Target
from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.pod import Pod
from berth.kube.objects.quota import ResourceQuota
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.kube.quantity import parse_quantity
from berth.progress import silent
from berth.sandbox.control_plane import ControlPlane, remove_sandbox
from tests import builders as make
from tests.api import Api, RefusedError, eventually, path_of
from tests.inventories import read_live_inventory
from tests.live.conftest import require_sandbox

NAMESPACES = int(os.environ.get("QUOTA_NAMESPACES", "30"))
BATCH = 30
GPU, HUGE = "example.com/gpu", "hugepages-2Mi"
OVERHEAD = {"podFixed": {"cpu": "150m", "memory": "64Mi"}}
CLUSTER = [
    make.node("n"),
    make.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9),
    make.manifest("scheduling.k8s.io/v1", "PriorityClass", "low", value=1),
    make.manifest("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead=OVERHEAD),
    make.storage_class("gold"),
    make.storage_class("plain", meta={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}),
]
DEFAULT_PRIORITY = make.manifest("scheduling.k8s.io/v1", "PriorityClass", "usual", value=5, globalDefault=True)
COUNTS, CORES, MEMORY, DISK = ["0", "2", "5", "9"], ["1500m", "4", "12"], ["1Gi", "3G", "9Gi"], ["3Gi", "10G", "20Gi"]
COMPUTE = {
    f"{side}{name}": each
    for side in ("", "requests.", "limits.")
    for name, each in (("cpu", CORES), ("memory", MEMORY))
}
CLAIMS = {"persistentvolumeclaims": COUNTS, "requests.storage": DISK}
UNSCOPED = {
    **dict.fromkeys(("count/pods", "count/persistentvolumeclaims", f"requests.{GPU}"), COUNTS),
    **dict.fromkeys(("ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage"), DISK),
    **dict.fromkeys((HUGE, f"requests.{HUGE}"), ("2Mi", "8Mi")),
    **{f"{of}.storageclass.storage.k8s.io/{name}": each for of in ("gold", "plain") for name, each in CLAIMS.items()},
    **CLAIMS,
}


class Generator(random.Random):
    def maybe(self, share, **fields):
        return fields if self.random() < share else {}

    def selector(self, scope, classes):
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = {"values": self.sample(classes, self.randint(1, 2))} if operator.endswith("In") else {}
        return {"scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": operator} | values]}}

    def quota(self, name):
        limits, spec = {"pods": COUNTS} | COMPUTE, {}
        scope = self.choice([None] * 5 + ["scopes"] * 3 + ["priority", "priority", "attributes"])
        if scope == "scopes":
            pairs = [("Terminating", "NotTerminating"), ("BestEffort", "NotBestEffort"), ("CrossNamespacePodAffinity",)]
            spec = {"scopes": [self.choice(pair) for pair in self.sample(pairs, self.choice([1, 1, 2]))]}
            limits = {"pods": COUNTS} if "BestEffort" in spec["scopes"] else limits
        elif scope == "priority":
            spec = self.selector("PriorityClass", ["high", "low", "usual"]) | self.maybe(0.2, scopes=["NotTerminating"])
        elif scope == "attributes":
            limits, spec = CLAIMS, self.selector("VolumeAttributesClass", ["fast", "slow"])
        else:
            limits |= UNSCOPED
        names = self.sample(sorted(limits), min(len(limits), self.randint(1, 2 if scope else 5)))
        return make.quota(name, {each: self.choice(limits[each]) for each in names}, **spec)

    def limit_range(self, name):
        item = {"type": "Container", "defaultRequest": {"cpu": "50m"} | self.maybe(0.7, memory="32Mi")}
        item |= self.maybe(0.7, default={"cpu": "1", "memory": "512Mi"}) | self.maybe(0.1, min={"cpu": "20m"})
        return make.manifest("v1", "LimitRange", name, spec={"limits": [item]})

    def container(self, name, stated):
        requests = self.maybe(stated, cpu=self.choice(["0", "100m", "0.25", "1"]))
        requests |= self.maybe(stated, memory=self.choice(["0", "100M", "256Mi"]))
        requests |= self.maybe(0.2, **{"ephemeral-storage": "1Gi"})
        limits = self.maybe(stated, cpu=self.choice(["1", "1200m"])) | self.maybe(stated, memory="600Mi")
        limits |= self.maybe(0.15, **{GPU: "1"}) | self.maybe(0.15, **{"ephemeral-storage": "2Gi"})
        limits |= self.maybe(0.15, **{HUGE: "2Mi"}) if "cpu" in limits else {}
        return make.container(name, limits, **requests)

    def pod(self, name):
        stated = self.choice([0, 0.7, 1, 1, 1])
        spec = {"containers": [self.container(f"c{n}", stated) for n in range(self.choice([1, 1, 2]))]}
        spec["initContainers"] = [
            self.container(f"i{n}", stated) | self.maybe(0.5, restartPolicy="Always")
            for n in range(self.choice([0, 0, 1, 3]))
        ]
        whole = self.choice([{"cpu": "6"}, {"memory": "4Gi"}, {"cpu": "6", "memory": "4Gi"}])
        spec |= self.maybe(0.2, resources=dict.fromkeys(self.sample(["requests", "limits"], self.randint(1, 2)), whole))
        spec |= self.maybe(0.3, activeDeadlineSeconds=9999) | self.maybe(0.2, runtimeClassName="vm")
        spec |= self.maybe(0.4, priorityClassName=self.choice(["high", "low"]))
        term = {"topologyKey": make.ZONE} | self.choice([{}, {"namespaces": ["other"]}, {"namespaceSelector": {}}])
        terms = self.choice([{make.REQUIRED: [term]}, {make.PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}])
        spec |= self.maybe(0.4, affinity={self.choice(["podAffinity", "podAntiAffinity"]): terms})
        return make.manifest("v1", "Pod", name, spec=spec | {"nodeName": "n", "terminationGracePeriodSeconds": 9999})

    def claim(self, name):
        attributes = self.maybe(0.4, volumeAttributesClassName=self.choice(["fast", "slow"]))
        return make.claim(
            name, self.choice(["gold", "plain", "", None]), self.choice(["1Gi", "2500M", "5Gi"]), **attributes
        )

    def object(self, name):
        return self.pod(name) if self.random() < 0.7 else self.claim(name)


@pytest.fixture
def plane(tmp_path):
    require_sandbox()
    plane = ControlPlane(tmp_path / "plane")
    try:
        plane.start_etcd()
        plane.start_api_server(["--disable-admission-plugins=ServiceAccount"])
        plane.start_controller_manager(collect_garbage=False)
        yield plane
    finally:
        remove_sandbox(tmp_path / "plane")


def refusal(api, manifest, query=""):
    """Creates the object, or returns the server's reason for refusing it."""
    try:
        api.call("POST", path_of(manifest["kind"], "", manifest["metadata"]["namespace"]) + query, manifest)
    except RefusedError as error:
        return str(error)
    return None


def in_thousandths(message):
    """The API server keeps the suffixes that were written, and Berth does not."""
    return re.sub(r"(?<==)[0-9]+[a-zA-Z]*", lambda found: str(int(parse_quantity(found[0]))), message)


class Comparison:
    def __init__(self, plane):
        self.plane, self.api, self.counts, self.differences = plane, Api(plane), Counter(), []

    def run(self, seed, classes):
        chance, names = Generator(seed), [f"s{seed}-{number}" for number in range(BATCH)]
        rules = [make.manifest("v1", "Namespace", name) for name in names]
        rules += [chance.limit_range(f"{name}/defaults") for name in names if chance.random() < 0.4]
        rules += [chance.quota(f"{name}/q{number}") for name in names for number in range(chance.randint(1, 3))]
        self.api.create(rules)
        self.cluster = make.cluster_of(classes, rules)
        for turn in "ab":
            self.usage_agrees(self.cluster)
            self.await_admission(f"s{seed}-{turn}")
            for name in names:
                for number in range(10):
                    self.create(chance.object(f"{name}/{turn}{number}"))
            for pod in self.cluster.in_order(Pod) if turn == "a" else ():
                self.change(pod, chance.choice([None, None, "finish", "terminate", "delete"]))
        self.usage_agrees(self.cluster)
        stored = load_cluster(read_live_inventory(Target(str(self.plane.kubeconfig)), silent))
        self.usage_agrees(stored)

    def await_admission(self, name):
        """Admission reads quotas from a cache, which is current once it has one that was written after the others."""
        self.api.create(make.manifest("v1", "Namespace", name), make.quota(f"{name}/last", {"pods": "0"}))
        eventually(lambda: "exceeded quota" in (refusal(self.api, make.pod(f"{name}/p"), "?dryRun=All") or ""))

    def create(self, manifest):
        cluster, (new,), theirs = self.cluster, make.typed(manifest), refusal(self.api, manifest)
        if theirs and "quota" not in theirs:
            self.counts["invalid, or refused by a LimitRange"] += 1
            return
        if isinstance(new, Pod):
            new = PodAdmission(cluster).admit(new)
        else:
            with cluster.what_if():
                add_claim(cluster, new)
                new = cluster.get(PersistentVolumeClaim, new.key)
        ours = [in_thousandths(reason.message) for reason in quota_refusals(cluster, new)]
        verdict = "admitted" if theirs is None else "exceeded" if "exceeded quota" in theirs else "must specify"
        self.counts[f"{manifest['kind']} {verdict}"] += 1
        if theirs is None:
            cluster.upsert(new)
        # Of several quotas that refuse it, the server names any one.
        if in_thousandths(theirs.partition("forbidden: ")[2]) not in ours if theirs else ours:
            self.differences.append((manifest, theirs, ours))

    def change(self, pod, how):
        path = path_of("Pod", pod.name, pod.metadata.namespace)
        if how == "finish":
            self.api.call("PATCH", f"{path}/status", {"status": {"phase": "Succeeded"}})
            self.cluster.upsert(replace(pod, phase="Succeeded"))
        elif how == "terminate":
            self.api.call("DELETE", path)
            self.cluster.upsert(replace(pod, metadata=replace(pod.metadata, deletion_timestamp=END_OF_TIME)))
        elif how == "delete":
            self.api.call("DELETE", f"{path}?gracePeriodSeconds=0")
            self.cluster.delete(Pod, pod.key)

    def usage_agrees(self, cluster):
        ours = {key: cluster.quotas.used(cluster.get(ResourceQuota, key)) for key in self.cluster.all(ResourceQuota)}

        def check():
            listed = [
                {"apiVersion": "v1", "kind": "ResourceQuota"} | each
                for each in self.api.list("ResourceQuota", namespace="")
            ]
            theirs = {quota.key: quota.status.used for quota in make.typed(listed)}
            assert {key: (used, theirs[key]) for key, used in ours.items() if used != theirs[key]} == {}

        assert self.differences == []
        eventually(check)
        self.counts["amounts of usage"] += sum(map(len, ours.values()))


def test_verdicts_wording_and_usage_agree_with_the_api_server_and_the_quota_controller(plane):
    comparison, classes, seeds = Comparison(plane), list(CLUSTER), range(max(NAMESPACES // BATCH, 1))
    for found in CLUSTER:
        comparison.api.call("POST", path_of(found["kind"], "", "", found["apiVersion"]), found)
    for seed in seeds:
        if seed == len(seeds) // 2:
            comparison.api.create(DEFAULT_PRIORITY)
            classes.append(DEFAULT_PRIORITY)
        comparison.run(seed, classes)
    print(dict(comparison.counts))
    verdicts = [
        "Pod admitted",
        "Pod exceeded",
        "Pod must specify",
        "PersistentVolumeClaim admitted",
        "PersistentVolumeClaim exceeded",
    ]
    assert min(comparison.counts[each] for each in verdicts) >= 10


def test_a_plan_foretells_what_the_controllers_create_in_a_sandbox(stage):
    """The second quota has been lowered below its usage, and must not keep the dumped pod from being loaded."""
    stored = {"uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z"}
    lowered = [make.pod("other/old", "n", meta=stored), make.quota("other/q", {"pods": "0"})]
    manifests = [
        make.node("n"),
        lowered,
        make.quota("q", {"pods": "2"}),
        make.workload("Deployment", "web", replicas=5),
    ]
    foretold = make.plan(manifests)["notCreated"]
    api, message = stage.up(manifests), foretold[0]["reasons"][0]["message"]
    eventually(lambda: any(event["message"].endswith(message) for event in stage.events("FailedCreate")))
    eventually(lambda: api.get("Deployment", "web")["status"]["replicas"] == len(api.list("Pod")) == 2)
    live = stage.berth("plan", "-o", "json")
    assert (live.returncode, json.loads(live.stdout)["notCreated"], foretold[0]["count"]) == (1, foretold, 3)
