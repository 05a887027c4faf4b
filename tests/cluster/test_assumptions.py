import pytest

from berth.cluster.assumptions import Assumptions
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import SELECTED_NODE, PersistentVolumeClaim
from tests.builders import claim, cluster_of, node, pod, typed

KEY = "default/p"


def version(number, uid="first", **fields):
    return pod("p", meta={"uid": uid, "resourceVersion": str(number)}, **fields)


@pytest.fixture
def placed():
    cluster = cluster_of(node("a"), node("b"), version(1), claim("data", meta={"resourceVersion": "1"}))
    assumptions = Assumptions(cluster)
    selected = cluster.get(PersistentVolumeClaim, "default/data").annotated(SELECTED_NODE, "a")
    assumptions.place(cluster.get(Pod, KEY), "a", [selected])
    return cluster, assumptions


def holders(cluster):
    return [name for name in cluster.nodes.names if cluster.nodes.infos[name].pods]


def selected_node(cluster):
    return cluster.get(PersistentVolumeClaim, "default/data").metadata.annotations.get(SELECTED_NODE)


@pytest.mark.parametrize(
    ("seen", "expected_holders", "still_assumed"),
    [
        pytest.param(version(2, labels={"new": "label"}), ["a"], 1, id="an unrelated update keeps it"),
        pytest.param(version(1), ["a"], 1, id="a relist keeps it"),
        pytest.param(version(2, on="a"), ["a"], 0, id="the binding confirms it"),
        pytest.param(version(2, on="b"), ["b"], 0, id="a binding elsewhere wins"),
        pytest.param(version(2, uid="second"), [], 0, id="a new pod of the same name does not inherit it"),
        pytest.param(None, [], 0, id="deletion ends it"),
    ],
)
def test_an_assumed_placement_and_the_watch(placed, seen, expected_holders, still_assumed):
    cluster, assumptions = placed
    assumptions.observe(Pod, KEY, seen and typed(seen)[0])
    assert (holders(cluster), len(assumptions)) == (expected_holders, still_assumed)


def test_forgetting_goes_back_to_the_newest_observed_pod_and_claim(placed):
    cluster, assumptions = placed
    assumptions.observe(Pod, KEY, *typed(version(2, labels={"new": "label"})))
    assumptions.forget(KEY, "another-uid")
    assert (holders(cluster), selected_node(cluster)) == (["a"], "a")
    assumptions.forget(KEY, "first")
    assert (holders(cluster), selected_node(cluster)) == ([], None)
    assert cluster.pending[KEY].metadata.labels == {"new": "label"}


def test_forgetting_leaves_a_write_that_the_server_has_confirmed(placed):
    cluster, assumptions = placed
    confirmed = claim("data", meta={"resourceVersion": "2", "annotations": {SELECTED_NODE: "a"}})
    assumptions.observe(PersistentVolumeClaim, "default/data", *typed(confirmed))
    assumptions.forget(KEY)
    assert selected_node(cluster) == "a"
