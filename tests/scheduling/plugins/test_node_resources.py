from berth.cluster.scheduler_config import Scoring
from tests.builders import container, node, pod, verdicts
from tests.scheduling.cases import cases, scores

GPU = "nvidia.com/gpu"
SHORT = ["insufficient-resource"]


def sidecar(cpu):
    return container("side", cpu=cpu) | {"restartPolicy": "Always"}


@cases(
    "spec, codes",
    {
        "an exact fit": ({"cpu": 4, "memory": "8Gi"}, []),
        "one millicore too many": ({"cpu": "4001m"}, SHORT),
        "one byte too many": ({"memory": str(8 * 2**30 + 1)}, SHORT),
        "each shortage is a reason": ({"cpu": 5, "memory": "9Gi"}, SHORT * 2),
        "containers add up": ({"containers": [container("a", cpu=2), container("b", cpu=3)]}, SHORT),
        "an init container does not add": ({"cpu": 3, "initContainers": [container("i", cpu=4)]}, []),
        "an init container must fit": ({"initContainers": [container("i", cpu=5)]}, SHORT),
        "a sidecar adds": ({"cpu": 3, "initContainers": [sidecar(2)]}, SHORT),
        "a sidecar adds to later init containers": ({"initContainers": [sidecar(2), container("i", cpu=3)]}, SHORT),
        "a sidecar does not add to earlier ones": ({"initContainers": [container("i", cpu=3), sidecar(2)]}, []),
        "overhead adds": ({"cpu": 4, "overhead": {"cpu": "1m"}}, SHORT),
        "pod-level requests win": ({"resources": {"requests": {"cpu": 5}}}, SHORT),
        "pod-level requests do not add": ({"cpu": 3, "resources": {"requests": {"cpu": 4}}}, []),
        "an extended resource fits": ({"containers": [container(limits={GPU: 1})]}, []),
        "an extended resource is short": ({"containers": [container(limits={GPU: 2})]}, SHORT),
        "a resource that the node lacks": ({"containers": [container(limits={"example.org/fpga": 1})]}, SHORT),
        "ephemeral storage counts": ({"containers": [container(**{"ephemeral-storage": "1Gi"})]}, SHORT),
    },
)
def test_requests(spec, codes):
    assert verdicts(node("n", 4, "8Gi", room={GPU: 1}), pod("p", **spec)) == {"n": codes}


@cases(
    "other, cpu, codes",
    {
        "a running pod holds room": ({}, 1, SHORT),
        "a finished pod holds none": ({"status": {"phase": "Succeeded"}}, 1, []),
        "a terminating pod holds room": ({"meta": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, 1, SHORT),
        "an overcommitted resource does not bar a pod that asks for none": ({}, 0, []),
    },
)
def test_other_pods(other, cpu, codes):
    assert verdicts(node("n", 4), pod("other", on="n", cpu=5, **other), pod("p", cpu=cpu)) == {"n": codes}


def test_the_pod_count_is_a_resource():
    assert verdicts(node("n", room={"pods": 1}), pod("other", on="n"), pod("p")) == {"n": ["too-many-pods"]}


# With the pod, "busy" has 75% of its CPU and 25% of its memory requested, and "empty" has 25% and 12.5%.
@cases(
    "plugin, scoring, expected",
    {
        "spreading favours room": ("NodeResourcesFit", Scoring.SPREAD, {"busy": 50, "empty": 81}),
        "packing favours use": ("NodeResourcesFit", Scoring.PACK, {"busy": 50, "empty": 18}),
        "balance favours equal shares": ("NodeResourcesBalancedAllocation", Scoring.SPREAD, {"busy": 75, "empty": 93}),
    },
)
def test_scores(plugin, scoring, expected):
    nodes = [node("busy", 4, "8Gi"), node("empty", 4, "8Gi"), pod("other", on="busy", cpu=2, memory="1Gi")]
    assert scores(plugin, nodes, pod("p", cpu=1, memory="1Gi"), scoring=scoring) == expected


@cases(
    "plugin, expected",
    {
        "it counts as 100m and 200Mi": ("NodeResourcesFit", 85),
        "its balance is not scored": ("NodeResourcesBalancedAllocation", 0),
    },
)
def test_a_pod_without_requests(plugin, expected):
    assert scores(plugin, node("n", 1, "1000Mi"), pod("p", containers=[container()])) == {"n": expected}
