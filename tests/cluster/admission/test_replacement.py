from berth.cluster.admission.workloads.replacement import replacement_for
from berth.kube.objects.pod import Pod
from tests import builders as make
from tests.scheduling.cases import cases

DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


def owned(kind, meta=None, owner_meta=None, **spec):
    pod = make.pod("app-1", "a", {"app": "app"}, make.owner(kind, "app", "") | (meta or {}))
    return [make.workload(kind, "app", meta=owner_meta, **spec), pod]


@cases(
    "objects, comes",
    {
        "a bare pod": (make.pod("app-1", "a"), "never"),
        "a DaemonSet's pod": (owned("DaemonSet"), "never"),
        "a ReplicaSet's pod": (owned("ReplicaSet"), "at once"),
        "one that is terminating has been replaced": (owned("ReplicaSet", DELETED), "never"),
        "its ReplicaSet is being deleted": (owned("ReplicaSet", owner_meta=DELETED), "never"),
        "an unknown controller's pod": (make.pod("app-1", "a", meta=make.owner("Rollout", "app")), "at once"),
        "a StatefulSet's terminating pod": (owned("StatefulSet", DELETED, replicas=2), "after its end"),
        "its StatefulSet has been scaled down": (owned("StatefulSet", DELETED, replicas=1), "never"),
        "a Job's pod": (owned("Job"), "at once"),
        "its Job waits for the end": (owned("Job", podReplacementPolicy="Failed"), "after its end"),
    },
)
def test_whether_and_when_a_pod_comes_back(objects, comes):
    cluster = make.cluster_of(make.node("a"), objects)
    replacement = replacement_for(cluster, cluster.get(Pod, "default/app-1"))
    assert ("never" if not replacement else "after its end" if replacement.waits_for_end else "at once") == comes
    assert not replacement or replacement.pod.needs_node
