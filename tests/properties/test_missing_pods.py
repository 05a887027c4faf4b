"""Counting pods by their owners never hides a pod that a search for the workload's members would find missing."""

import copy
from collections import Counter

from benchmarks.synthetic import App, stored
from berth.cluster.released_pods import RELEASED
from berth.kube.objects.pod import Pod
from tests.builders import cluster_of
from tests.properties.fuzzing import fuzzed

NOW = "2026-01-01T00:00:00Z"
RELEASE = f'{{"by":"a","at":"{NOW}","readyPods":1,"replicaSet":"a","replicaSetUid":"a","hash":"a"}}'


def odd_pod(chance, app, number):
    pod = copy.deepcopy(app.pod(number, "n"))
    meta = pod["metadata"]
    match chance.randrange(16):
        case 0:
            pod["status"]["phase"] = "Failed"
        case 1:
            meta["deletionTimestamp"] = NOW
        case 2:
            meta["labels"]["app"] = "other"
        case 3:
            del meta["ownerReferences"]
        case 4:
            meta["ownerReferences"][0]["name"] = chance.choice(["app-1", "app-2-abc"])
        case 5:
            meta["ownerReferences"][0]["kind"] = "Deployment"
            meta["labels"][RELEASED], meta["annotations"] = "true", {RELEASED: RELEASE}
    return pod


@fuzzed(60)
def test_the_same_pods_are_added_without_the_count(monkeypatch, chance):
    objects = []
    for app in map(App, (1, 2, 3)):
        replica_set = app.replica_set()
        deployment = stored(
            "apps/v1", "Deployment", app.name, replica_set["metadata"]["namespace"], spec=replica_set["spec"]
        )
        for workload in chance.sample([deployment, replica_set], chance.randint(1, 2)):
            objects.append(workload | {"spec": workload["spec"] | {"replicas": chance.randint(2, 5)}})
        objects += [odd_pod(chance, app, number) for number in range(4)]
    counted = cluster_of(objects).all(Pod)
    with monkeypatch.context() as patch:
        patch.setattr("berth.cluster.admission.workloads.missing.fewest_active_members", lambda _: Counter())
        assert counted == cluster_of(objects).all(Pod)
