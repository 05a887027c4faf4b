"""`berth capacity` against what the real controller manager and kube-scheduler do when workloads are scaled up.

Each seed is a cluster of its own, with its own nodes and namespace, on one control plane. CAPACITY_SEEDS tries more.
"""

import json
import os
import random

from tests import builders as make
from tests.api import eventually, scheduled_condition
from tests.live import upgrading as up
from tests.live.stage import csi_node

SEEDS = range(int(os.environ.get("CAPACITY_SEEDS", "9")))
RULES = ("cpu", "defaults", "spread", "host-spread", "apart", "port", "disks", "quota", "claim-quota")
BEFORE_PODS = ("Namespace", "LimitRange", "ResourceQuota")
SAID_BY_SCHEDULER = {"topology-spread": "didn't match pod topology spread constraints"}


def nodes_of(seed):
    rng = random.Random(seed)
    for zone in "abc"[: rng.randint(2, 3)]:
        for number in range(rng.randint(1, 2)):
            node = csi_node(
                f"s{seed}-{zone}{number}", rng.randint(1, 4), cpu=rng.choice([2, 3, 4]), labels={"seed": str(seed)}
            )
            node["metadata"]["labels"][make.ZONE] = zone
            yield node


def objects_of(seed):
    """A workload named app that one rule is likely to limit, and a pod that is there before it."""
    rng, rule, namespace = random.Random(seed), RULES[seed % len(RULES)], f"s{seed}"
    own = {"labelSelector": {"matchLabels": {"app": "app"}}, "topologyKey": make.ZONE}
    spread = own | {"maxSkew": rng.randint(1, 2), "whenUnsatisfiable": "DoNotSchedule"}
    apart = own | {"topologyKey": rng.choice([make.ZONE, make.HOSTNAME])}
    port = make.container(cpu="100m") | {"ports": [{"containerPort": 80, "hostPort": 80}]}
    fields = {"cpu": rng.choice(["700m", "900m", "1300m"]), "nodeSelector": {"seed": str(seed)}} | {
        "defaults": {"containers": [make.container()]},
        "spread": {"topologySpreadConstraints": [spread]},
        "host-spread": {"topologySpreadConstraints": [spread | {"topologyKey": make.HOSTNAME}]},
        "apart": {"affinity": {"podAntiAffinity": {make.REQUIRED: [apart]}}},
        "port": {"containers": [port]},
        "disks": {"cpu": "100m"},
        "claim-quota": {"cpu": "100m"},
    }.get(rule, {})
    yield make.manifest("v1", "Namespace", namespace)
    if rule == "defaults":
        limits = [{"type": "Container", "defaultRequest": {"cpu": "1100m"}}]
        yield make.manifest("v1", "LimitRange", f"{namespace}/defaults", spec={"limits": limits})
    yield make.workload("Deployment", f"{namespace}/other", make.pod_spec("1500m", nodeSelector=fields["nodeSelector"]))
    if rule in ("disks", "claim-quota"):
        app = make.stateful_set(f"{namespace}/app", 1, **fields)
        app["spec"]["podManagementPolicy"] = "Parallel"
        yield app
    else:
        yield make.workload("Deployment", f"{namespace}/app", make.pod_spec(**fields), replicas=1)
    if hard := {"quota": {"requests.cpu": "4200m"}, "claim-quota": {"requests.storage": "2500Mi"}}.get(rule):
        yield make.quota(f"{namespace}/most", hard)


def test_a_workload_runs_in_full_at_its_capacity_and_lacks_one_pod_beyond_it(stage):
    stage.up(make.storage_class(), [list(nodes_of(seed)) for seed in SEEDS])
    api = stage.api
    up.await_nodes(stage, "s")
    stage.nodes_settled({node["metadata"]["name"] for seed in SEEDS for node in nodes_of(seed)})
    objects = [each for seed in SEEDS for each in objects_of(seed)]
    # The quota controller's first count can miss a pod that was created just before, and then lets one too many in.
    api.create([each for each in objects if each["kind"] in BEFORE_PODS])
    for quota in (each["metadata"] for each in objects if each["kind"] == "ResourceQuota"):
        eventually(lambda quota=quota: api.get("ResourceQuota", "most", namespace=quota["namespace"])["status"]["used"])
    api.create([each for each in objects if each["kind"] not in BEFORE_PODS])
    kinds = {each["metadata"]["namespace"]: each["kind"] for each in objects if each["metadata"]["name"] == "app"}

    def pods(namespace):
        return [pod for pod in api.list("Pod", namespace=namespace) if pod["metadata"]["labels"]["app"] == "app"]

    def predict():
        names = [f"{kind}/{namespace}/app" for namespace, kind in kinds.items()]
        return dict(
            zip(kinds, json.loads(stage.berth("capacity", *names, "-o", "json").stdout)["workloads"], strict=True)
        )

    def scale(beyond):
        for namespace, kind in kinds.items():
            api.patch(
                kind, "app", {"spec": {"replicas": 1 + predicted[namespace]["more"] + beyond}}, namespace=namespace
            )

    def all_run():
        assert {name: sum(map(up.is_ready, pods(name))) for name in kinds} == {
            name: 1 + each["more"] for name, each in predicted.items()
        }

    def one_is_stopped(namespace, reason):
        waiting = [pod for pod in pods(namespace) if not up.is_ready(pod)]
        if reason["code"] == "quota-exceeded":
            events = [
                each["message"] for each in api.list("Event", namespace=namespace) if each["reason"] == "FailedCreate"
            ]
            assert not waiting and any(reason["detail"] in each for each in events)
        else:
            assert len(waiting) == 1
            said = scheduled_condition(waiting[0])["message"]
            assert SAID_BY_SCHEDULER.get(reason["code"], reason["message"]) in said

    eventually(lambda: all(sum(map(up.is_ready, api.list("Pod", namespace=name))) == 2 for name in kinds))
    predicted = predict()
    assert not any(each["dependsOnOrder"] for each in predicted.values())
    assert len({each["limitedBy"]["code"] for each in predicted.values()}) >= min(len(SEEDS) - 3, 5)
    scale(beyond=0)
    eventually(all_run)
    assert {each["more"] for each in predict().values()} == {0}
    scale(beyond=1)
    for namespace, each in predicted.items():
        eventually(lambda namespace=namespace, each=each: one_is_stopped(namespace, each["limitedBy"]))
    all_run()
