"""The expected values are kube-apiserver 1.34's."""

from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolumeClaim
from tests.builders import claim, cluster_of, container, manifest, node, plan, pod, storage_class, verdicts, volume
from tests.kube.reading import stored, table


def admitted(*manifests):
    return cluster_of(*manifests).get(Pod, "default/p")


def asking(limits=None, **requests):
    return {"containers": [container(limits=limits, **requests)]}


def limit_range(name="r", kind="Container", **amounts):
    item = {"type": kind} | {field: {"cpu": cpu} for field, cpu in amounts.items()}
    return manifest("v1", "LimitRange", name, spec={"limits": [item]})


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def default_class(name, day=1):
    marked = {"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    return storage_class(name) | {"metadata": marked | stored(day)}


RANGE = limit_range(default="500m", defaultRequest="200m")
KATA = manifest(
    "node.k8s.io/v1",
    "RuntimeClass",
    "kata",
    overhead={"podFixed": {"cpu": "250m"}},
    scheduling={"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm", "operator": "Exists"}]},
)
POD_LIMIT = {"resources": {"limits": {"cpu": 2}}}


@table(
    ("spec", "others", "cpu"),
    {
        "a request defaults to the limit": (asking({"cpu": 2}), [], 2000),
        "a request of zero stays": (asking({"cpu": 2}, cpu=0), [], 0),
        "a range's default request": (asking(), [RANGE], 200),
        "a range's default limit": (asking(), [limit_range(default="500m")], 500),
        "a range's maximum comes before its minimum": (asking(), [limit_range(min="100m", max=1)], 1000),
        "a range's minimum": (asking(), [limit_range(min="100m")], 100),
        "its own limit comes before a range": (asking({"cpu": 2}), [RANGE], 2000),
        "a range holds in its own namespace only": (asking(), [limit_range("other/r", default=1)], 0),
        "a stored pod gets no defaults": (asking() | {"meta": stored()}, [RANGE], 0),
        "a pod-level request defaults to the limit": (asking() | POD_LIMIT, [], 2000),
        "or to what the containers ask": (asking(cpu="300m") | POD_LIMIT, [], 300),
        "but not to what a range gives them": (asking() | POD_LIMIT, [RANGE], 2000),
        "a runtime's overhead is added": ({"runtimeClassName": "kata"}, [KATA], 350),
        "and only once": ({"runtimeClassName": "kata", "overhead": {"cpu": "250m"}}, [KATA], 350),
    },
)
def test_cpu_request(spec, others, cpu):
    found = admitted(pod("p", **spec), others)
    assert (found.shape.requests.get("cpu", 0), found.refusal) == (cpu, None)


@table(
    ("spec", "priority"),
    {
        "a named class": ({"priorityClassName": "high"}, 1000),
        "the global default": ({}, 5),
        "a built-in class": ({"priorityClassName": "system-node-critical"}, 2_000_001_000),
        "a value already set": ({"priorityClassName": "gone", "priority": 7}, 7),
    },
)
def test_priority(spec, priority):
    classes = [priority_class("high", 1000), priority_class("usual", 5, globalDefault=True)]
    assert admitted(pod("p", **spec), classes).shape.priority == priority


@table(
    ("spec", "others", "culprit"),
    {
        "no such PriorityClass": ({"priorityClassName": "x"}, [], "PriorityClass/x"),
        "no such RuntimeClass": ({"runtimeClassName": "x"}, [], "RuntimeClass/x"),
        "a runtime's selector": (
            {"runtimeClassName": "kata", "nodeSelector": {"vm": "no"}},
            [KATA],
            "RuntimeClass/kata",
        ),
        "above the default limit": (asking(cpu=1), [RANGE], "LimitRange/default/r"),
        "below the minimum": (asking(cpu=1), [limit_range(min=2)], "LimitRange/default/r"),
        "above the maximum": (asking({"cpu": 3}), [limit_range(max=2)], "LimitRange/default/r"),
        "no limit under a pod maximum": (asking(), [limit_range(kind="Pod", max=2)], "LimitRange/default/r"),
        "past the ratio": (asking({"cpu": 3}, cpu=1), [limit_range(maxLimitRequestRatio=2)], "LimitRange/default/r"),
        "defaults above the pod's request": (
            asking() | {"resources": {"requests": {"cpu": "100m"}}},
            [RANGE],
            "LimitRange/default/r",
        ),
    },
)
def test_a_pod_that_the_api_server_would_refuse_waits(spec, others, culprit):
    (waiting,) = plan(node("a"), pod("p", **spec), others)["pending"]
    assert [(reason["code"], reason["object"]) for reason in waiting["reasons"]] == [("admission-refused", culprit)]


def test_a_runtime_steers_its_pods():
    vm = node("vm", labels={"vm": "yes"}, taints=[{"key": "vm", "effect": "NoSchedule"}])
    found = verdicts(node("plain"), vm, KATA, pod("p", runtimeClassName="kata"))
    assert {name: not codes for name, codes in found.items()} == {"plain": False, "vm": True}


def test_empty_names_mean_the_default():
    found = admitted(pod("p", meta={"namespace": ""}, schedulerName=""))
    assert (found.key, found.shape.spec.scheduler_name) == ("default/p", "default-scheduler")


def test_generated_names_are_distinct_and_repeatable():
    unnamed = pod("", meta={"generateName": "run-"})
    assert list(cluster_of(unnamed, unnamed).pending) == ["default/run-generated-1", "default/run-generated-2"]


@table(("asked", "given"), {"unset": (None, "new"), "empty": ("", ""), "named": ("old", "old")})
def test_a_claim_with_no_class_gets_the_newest_default(asked, given):
    cluster = cluster_of(default_class("old"), default_class("new", day=2), claim("c", asked))
    assert cluster.get(PersistentVolumeClaim, "default/c").class_name == given


def test_an_immediate_claim_binds_to_the_smallest_volume_that_holds_it():
    volumes = [volume(size.lower(), "", size) for size in ("1Gi", "9Gi", "3Gi")]
    found = cluster_of(volumes, claim("c", "", "2Gi")).get(PersistentVolumeClaim, "default/c")
    assert (found.bound, found.spec.volume_name) == (True, "3gi")


def test_a_node_that_is_not_ready_takes_no_pods():
    down = node("a", status={"conditions": [{"type": "Ready", "status": "False"}]})
    assert plan(down, pod("p"))["placements"] == []
