"""Seeded random budgets, compared with the real disruption controller and the real Eviction API."""

import random
from collections import Counter

from msgspec.structs import replace

from berth.cluster.load import load_cluster
from berth.config.target import Target
from berth.disruption.pdb import PdbTracker
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import BudgetStatus, PodDisruptionBudget
from berth.progress import silent
from tests import builders as make
from tests.api import RefusedError, eventually
from tests.inventories import read_live_inventory

AMOUNTS = [0, 1, 2, 5, "0%", "1%", "34%", "50%", "100%"]
STATES = [
    *[{}] * 5,
    {"conditions": [{"type": "Ready", "status": "False"}]},
    {"conditions": [{"type": "Ready", "status": "False"}]},
]


def group(chance, name):
    """Pods that one selector matches. Their owners are at full strength, so no controller has anything to do."""
    labels, manifests = {"group": name}, []
    for part in range(chance.choice([1, 1, 2])):
        kind, owner, count = chance.choice(["ReplicaSet"] * 5 + ["Job", None]), f"{name}-{part}", chance.randint(1, 4)
        meta = None
        if kind == "ReplicaSet":
            manifests.append(make.workload(kind, owner, replicas=count))
            meta = make.owner(kind, owner)
        elif kind == "Job":
            template = make.pod_spec(restartPolicy="Never")
            manifests.append(make.workload(kind, owner, template, manualSelector=True, managedBy="example.com/nobody"))
            meta = make.owner(kind, owner, "batch/v1")
        for number in range(count):
            manifests.append(
                make.pod(f"{owner}-{number}", "n", labels | {"app": owner}, meta, chance.choice(STATES), cpu="1m")
            )
    for copy in range(chance.choice([1] * 8 + [2])):
        spec = (
            {chance.choice(["minAvailable", "maxUnavailable"]): chance.choice(AMOUNTS)}
            if chance.random() < 0.95
            else {}
        )
        spec |= {"unhealthyPodEvictionPolicy": "AlwaysAllow"} if chance.random() < 0.3 else {}
        manifests.append(make.budget(f"{name}-{copy}", labels, **spec))
    return manifests


def test_budgets_from_specs_agree_with_the_controller_and_the_eviction_api(stage):
    chance = random.Random(4)
    api = stage.up(
        make.node("n", room={"pods": 1000}), [group(chance, f"g{number}") for number in range(80)], scheduler=False
    )
    cluster = load_cluster(read_live_inventory(Target(str(stage.plane.kubeconfig)), silent))
    for budget in cluster.in_order(PodDisruptionBudget):
        cluster.upsert(replace(budget, status=BudgetStatus()))
    pdbs = PdbTracker(cluster)
    ours = {key: (pdbs.allowed(key), pdbs.status(key).failed) for key in cluster.all(PodDisruptionBudget)}

    def the_controller_agrees():
        theirs = {
            f"default/{found['metadata']['name']}": (
                found["status"]["disruptionsAllowed"],
                found["status"]["conditions"][0]["reason"] == "SyncFailed",
            )
            for found in api.list("PodDisruptionBudget")
            if found["status"].get("conditions")
        }
        assert theirs == ours

    eventually(the_controller_agrees)

    def evicts(pod):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        try:
            return bool(api.call("POST", f"/api/v1/namespaces/default/pods/{pod.name}/eviction?dryRun=All", body))
        except RefusedError:
            return False

    pods = cluster.in_order(Pod)
    assert [pod.key for pod in pods if pdbs.may_evict(pod) != evicts(pod)] == []
    cases = Counter((pod.ready, pdbs.may_evict(pod)) for pod in pods)
    assert (len(cases), min(cases.values()) > 10) == (4, True)
