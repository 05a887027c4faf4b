"""A pod that asks for thousands of resources costs work in proportion to its own size, and only once."""

from berth.kube.objects import pod_resources
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import evaluate
from tests.builders import cluster_of, container, node, pod, typed


def with_sidecars(count, **spec):
    sidecars = [container(f"s{n}", {f"a.io/r{n}": 1}) | {"restartPolicy": "Always"} for n in range(count)]
    return pod("p", initContainers=sidecars, **spec)


def test_summing_requests_handles_each_amount_a_few_times(monkeypatch):
    merged, larger = [], pod_resources.larger
    monkeypatch.setattr(pod_resources, "larger", lambda *both: merged.append(sum(map(len, both))) or larger(*both))
    (found,) = typed(with_sidecars(1000))
    assert len(found.shape.requests) == 1003
    assert sum(merged) < 10_000


def test_only_a_few_resources_that_no_node_has_are_checked():
    cluster = cluster_of(node("a", cpu=1), with_sidecars(1000, cpu=2))
    reasons = [each.message for each in evaluate(cluster, cluster.get(Pod, "default/p")).summary()]
    assert len(reasons) == 17
    assert "Insufficient cpu" in reasons


def test_every_resource_that_a_node_has_is_checked():
    room = {f"a.io/r{n}": 1 for n in range(40)}
    cluster = cluster_of(node("a", room=room), node("b", room=room | {"a.io/r9": 0}), with_sidecars(40))
    fit = evaluate(cluster, cluster.get(Pod, "default/p"))
    assert [(each.message, each.nodes) for each in fit.summary()] == [("Insufficient a.io/r9", 1)]


def test_a_resource_gets_a_column_only_once_a_node_has_it():
    cluster = cluster_of(node("a"))
    assert cluster.nodes.columns.free("a.io/r") is not cluster.nodes.columns.free("a.io/r")
    cluster.upsert(*typed(node("a", room={"a.io/r": 2})))
    assert cluster.nodes.columns.free("a.io/r").max() == 2
