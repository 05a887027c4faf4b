from berth.limits.enforced import enforced_limits
from tests import builders as make
from tests.limits.pods import BARE, EXAMPLE, LIMITED, OPT_IN, container, limit_range, pod, rendered, surveyed
from tests.scheduling.cases import cases, warned

M = 10**6
A = container("a", LIMITED, cpu="100m", memory="10M")


@cases(
    "objects, expected, warnings",
    {
        "two limited and one bare": (pod(), (2000, 512 * M, "Burstable"), []),
        "without the opt-in": (pod(notes={}), (None, None, "Burstable"), []),
        "by the field": (pod(notes={}, shareBurstableLimits=True), (2000, 512 * M, "Burstable"), []),
        "as rendered, without the extra byte": (rendered(pod())[0], (2000, 512 * M, "Burstable"), []),
        "a resource that nobody limits": (pod([container("a", {"cpu": 1}), BARE]), (1000, None, "Burstable"), []),
        "a limit of zero is none": (
            pod([container("a", {"cpu": 1, "memory": 0}), BARE]),
            (1000, None, "Burstable"),
            [],
        ),
        "a sidecar adds": (pod([A, BARE], [container("s", LIMITED, True)]), (2000, 512 * M, "Burstable"), []),
        "an init container alone gives no budget": (
            pod([container("a", {"cpu": 1}), BARE], [container("i", {"memory": "1G"})]),
            (1000, None, "Burstable"),
            [],
        ),
        "an init container and the sidecars before it are a floor": (
            pod(
                [A],
                [container("s", {"cpu": 1}, True), container("i", {"cpu": 3}, cpu=0), container("t", {"cpu": 1}, True)],
            ),
            (4000, 256 * M, "Burstable"),
            ["budget-raised-by-init"],
        ),
        "so are the requests": (
            pod([A, container("b", memory="1G")]),
            (1000, 1010 * M, "Burstable"),
            ["budget-raised-by-requests"],
        ),
        "only a sidecar": (
            pod([BARE], [container("s", {"cpu": 1}, True)]),
            (1000, None, "Burstable"),
            ["budget-from-sidecar"],
        ),
        "its own resources": (pod(resources={"limits": {"cpu": 3}}), (3000, None, "Burstable"), ["has-pod-resources"]),
        "Guaranteed": (pod(EXAMPLE[:2]), (2000, 512 * M, "Guaranteed"), ["guaranteed-pod"]),
        "Windows": (pod(os={"name": "windows"}), (None, None, "Burstable"), ["windows-pod"]),
        "nothing limited": (pod([BARE]), (None, None, "BestEffort"), ["no-limit-to-share"]),
        "a value that is not true": (
            pod(notes=dict.fromkeys(OPT_IN, "yes")),
            (None, None, "Burstable"),
            ["opt-in-not-true"],
        ),
        "a LimitRange's defaults count": (
            [pod([A, BARE]), limit_range(type="Container", default={"cpu": 2})],
            (3000, 256 * M, "Burstable"),
            [],
        ),
    },
)
def test_the_limit_in_force(objects, expected, warnings):
    result = surveyed(objects)
    (entry,) = result["pods"]
    assert ((entry["cpuMillis"], entry["memoryBytes"], entry["qos"]), warned(result)) == (expected, warnings)


def test_the_cgroup_tree_has_the_overhead_and_says_who_shares():
    (entry,) = surveyed(pod([A, BARE], meta={"uid": "u"}, overhead={"cpu": "100m", "memory": "16M"}))["pods"]
    assert entry["cgroup"] == {
        "name": "kubepods/burstable/podu",
        "cpuQuotaMicros": 110_000,
        "cpuShares": 204,
        "memoryBytes": 272 * M,
    }
    assert [(each["shares"], each["cgroup"]["cpuShares"]) for each in entry["containers"]] == [
        ([], 102),
        (["cpu", "memory"], 2),
    ]


def test_templates_are_listed_once_whatever_their_replicas():
    template = {"metadata": {"annotations": OPT_IN}, "spec": {"containers": EXAMPLE}}
    web = make.manifest("apps/v1", "Deployment", "web", spec={"replicas": 3, "template": template})
    nightly = make.manifest("batch/v1", "CronJob", "nightly", spec={"jobTemplate": {"spec": {"template": template}}})
    listed = [(each["kind"], each["pod"], each["cpuMillis"]) for each in surveyed(web, web, nightly)["pods"]]
    assert listed == [("CronJob", "default/nightly", 2000), ("Deployment", "default/web", 2000)]


def test_an_opt_in_on_the_workload_itself_is_pointed_out():
    assert warned(surveyed(make.workload("Deployment", "web", meta={"annotations": OPT_IN}))) == ["opt-in-misplaced"]


def resizing(asks, has, **status):
    statuses = [{"name": "a", "resources": {"limits": {"cpu": has}, "requests": {"cpu": "100m"}}}]
    return pod([container("a", {"cpu": asks}, cpu="100m"), BARE], status={"containerStatuses": statuses} | status)


@cases(
    "found, expected",
    {
        "overhead is added": (pod(overhead={"memory": "8M"}), {"cpu": 2000, "memory": 520 * M}),
        "the kubelet's own limit is left to it": (pod([A, container("b", {"cpu": 1})]), {"memory": 256 * M}),
        "native pods are the kubelet's": (rendered(pod())[0], {}),
        "it rises before the container does": (resizing(asks=2, has=1), {"cpu": 2000}),
        "it falls after the container has": (resizing(asks=1, has=2), {"cpu": 2000}),
        "a resize that cannot happen does not count": (
            resizing(64, 1, conditions=[{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]),
            {"cpu": 1000},
        ),
        "it stays until the kubelet has limited the bare container": (
            pod(
                [container("a", {"cpu": 1}), container("b", {"cpu": 2})],
                status={"containerStatuses": [{"name": "b", "resources": {}}]},
            ),
            {"cpu": 3000},
        ),
        "a static pod's cgroup is not where its mirror's would be": (
            pod(notes=OPT_IN | {"kubernetes.io/config.mirror": "x"}),
            {},
        ),
    },
)
def test_what_the_agent_writes(found, expected):
    assert enforced_limits(*make.typed(found)) == expected
