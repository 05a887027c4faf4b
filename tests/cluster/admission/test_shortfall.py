from tests.builders import cluster_of, node, owner, pod, pod_spec, workload
from tests.kube.reading import table

WEB = {"app": "web"}
LEAVING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
DEPLOYMENT = workload("Deployment", "web", replicas=2)
REPLICA_SET = workload(
    "ReplicaSet", "web-abc", meta=owner("Deployment", "web"), replicas=2, selector={"matchLabels": WEB}
)
STATEFUL_SET = workload("StatefulSet", "web", replicas=2)
DAEMON_SET = workload("DaemonSet", "web")
CONTROLLER = workload("ReplicationController", "web", selector=WEB) | {"apiVersion": "v1"}
TAINT = {"key": "gpu", "effect": "NoSchedule"}


def member(kind="ReplicaSet", of="web-abc", name="old", phase="Running", on="a", meta=None, **spec):
    return pod(name, on, WEB, owner(kind, of) | (meta or {}), {"phase": phase}, **spec)


def job(**fields):
    return workload("Job", "web", **fields)


def pinned(name):
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def waiting(*manifests):
    return " ".join(sorted(pod.name for pod in cluster_of(node("a"), *manifests).pending.values()))


@table(
    ("manifests", "names"),
    {
        "all replicas of a new Deployment": ([DEPLOYMENT], "web-new-1 web-new-2"),
        "one by default": ([workload("Deployment", "web")], "web-new-1"),
        "none when scaled to zero": ([workload("Deployment", "web", replicas=0)], ""),
        "a whole number may have a point": ([workload("Deployment", "web", replicas=1.0)], "web-new-1"),
        "none when being deleted": ([workload("Deployment", "web", meta=LEAVING)], ""),
        "its ReplicaSet does not double them": ([DEPLOYMENT, REPLICA_SET, member()], "web-new-1"),
        "pods count without their ReplicaSet": ([DEPLOYMENT, member()], "web-new-1"),
        "a ReplicaSet counts without its Deployment": ([REPLICA_SET, member()], "web-abc-new-1"),
        "a pending pod counts": ([DEPLOYMENT, member(on=None, phase="Pending")], "old web-new-1"),
        "a bare pod with its labels counts": ([DEPLOYMENT, pod("x", "a", WEB)], "web-new-1"),
        "a terminating pod is replaced": ([DEPLOYMENT, member(meta=LEAVING)], "web-new-1 web-new-2"),
        "a failed pod is replaced": ([DEPLOYMENT, member(phase="Failed")], "web-new-1 web-new-2"),
        "another owner's pod does not count": ([DEPLOYMENT, member(of="web-canary-abc")], "web-new-1 web-new-2"),
        "nor another namespace's": ([DEPLOYMENT, member(name="shop/old")], "web-new-1 web-new-2"),
        "a name in use is skipped": ([DEPLOYMENT, pod("web-new-1", "a")], "web-new-2 web-new-3"),
        "a later file scales it up": (
            [workload("Deployment", "web"), REPLICA_SET, member(), workload("Deployment", "web", replicas=3)],
            "web-new-1 web-new-2",
        ),
        "a ReplicationController": ([CONTROLLER], "web-new-1"),
    },
)
def test_replicas(manifests, names):
    assert waiting(manifests) == names


@table(
    ("manifests", "names"),
    {
        "every ordinal": ([STATEFUL_SET], "web-0 web-1"),
        "only the gap": ([STATEFUL_SET, member("StatefulSet", "web", "web-1")], "web-0"),
        "from the first ordinal": ([workload("StatefulSet", "web", ordinals={"start": 5})], "web-5"),
        "a terminating pod holds its name": (
            [STATEFUL_SET, member("StatefulSet", "web", "web-0", meta=LEAVING)],
            "web-1",
        ),
        "a failed pod does not": ([STATEFUL_SET, member("StatefulSet", "web", "web-0", "Failed")], "web-0 web-1"),
    },
)
def test_stateful_sets(manifests, names):
    assert waiting(manifests) == names


@table(
    ("manifests", "names"),
    {
        "one a node": ([DAEMON_SET, node("b")], "web-a web-b"),
        "not where one runs": ([DAEMON_SET, node("b"), member("DaemonSet", "web")], "web-b"),
        "not where one waits": ([DAEMON_SET, member("DaemonSet", "web", on=None, affinity=pinned("a"))], "old"),
        "not past a taint": ([DAEMON_SET, node("b", taints=[TAINT])], "web-a"),
        "on a cordoned node": ([DAEMON_SET, node("b", unschedulable=True)], "web-a web-b"),
        "only on selected nodes": (
            [workload("DaemonSet", "web", pod_spec(nodeSelector={"x": "1"})), node("b", labels={"x": "1"})],
            "web-b",
        ),
    },
)
def test_daemon_sets(manifests, names):
    assert waiting(manifests) == names


@table(
    ("manifests", "count"),
    {
        "one by default": ([job()], 1),
        "as many as run at once": ([job(parallelism=3, completions=9)], 3),
        "no more than are left": ([job(parallelism=3, completions=9, status={"succeeded": 7})], 2),
        "less those that run": ([job(parallelism=3), member("Job", "web")], 2),
        "none after a success with no completions": ([job(parallelism=3), member("Job", "web", phase="Succeeded")], 0),
        "none when suspended": ([job(suspend=True)], 0),
        "none when failed": ([job(status={"conditions": [{"type": "Failed", "status": "True"}]})], 0),
        "a terminating pod is replaced": ([job(), member("Job", "web", meta=LEAVING)], 1),
        "unless the policy is to wait": ([job(podReplacementPolicy="Failed"), member("Job", "web", meta=LEAVING)], 0),
    },
)
def test_jobs(manifests, count):
    assert len(waiting(manifests).split()) == count
