import pytest

from berth.errors import InputError
from tests.builders import bound, csi_node, node, pod
from tests.scheduling.cases import explained


def test_nodes_come_best_first_with_every_reason():
    nodes = [node("a", 1, unschedulable=True), node("b", 4, "8Gi"), node("c", 8, "16Gi")]
    result = explained(nodes, pod("p", cpu=2, memory="4Gi"))
    # 300 for no taints, 100 for balance, and the share that stays free.
    assert [(each.node, each.score, [reason.code for reason in each.reasons]) for each in result.nodes] == [
        ("c", 475, []),
        ("b", 450, []),
        ("a", None, ["node-unschedulable", "insufficient-resource"]),
    ]
    assert result.message == "2/3 nodes are available: 1 node(s) were unschedulable."


def test_a_bound_pod_is_not_in_its_own_way():
    result = explained(
        node("n", 2), csi_node("n", 1), bound("c", "ReadWriteOncePod"), pod("p", on="n", cpu=2, claims=["c"])
    )
    assert (result.bound_to, result.nodes[0].fits) == ("n", True)


def test_other_waiting_pods_take_no_room():
    assert explained(node("n", 2), pod("first", cpu=2, priority=9), pod("p", cpu=2)).nodes[0].fits


def test_an_unknown_pod_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean shop/web"):
        explained(pod("shop/web"), name="web")
