"""A pod that asks for thousands of resources, drivers or labels costs work in proportion to its own size."""

from berth.kube.objects import pod_resources
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import evaluate
from tests.builders import REQUIRED, cluster_of, container, csi_node, node, pod, typed, verdicts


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


def test_only_a_few_drivers_that_no_node_lists_are_checked():
    volumes = [{"name": f"v{n}", "csi": {"driver": f"d{n:03}.io"}} for n in range(100)]
    cluster = cluster_of(node("a"), csi_node("a", driver="d000.io"), pod("p", volumes=volumes))
    fit = evaluate(cluster, cluster.get(Pod, "default/p"))
    assert not fit.feasible.any()
    assert len({found.reason for _, found in fit.rejections if found.reason.code == "csi-driver-absent"}) == 16


def test_a_driver_or_a_label_gets_its_own_column_only_once_a_node_has_it():
    cluster = cluster_of(node("a"))
    assert cluster.nodes.columns.driver("x.io") is cluster.nodes.columns.driver("y.io")
    assert cluster.nodes.label("x") is cluster.nodes.label("y")
    for found in typed(node("a", labels={"x": "1"}), csi_node("a", driver="x.io")):
        cluster.upsert(found)
    assert [cluster.nodes.columns.driver(name).listed.any() for name in ("x.io", "y.io")] == [True, False]
    assert [cluster.nodes.label(key).among(["1"]).any() for key in "xy"] == [True, False]


def test_a_pod_with_too_many_affinity_terms_waits_and_a_bound_one_still_repels_others():
    def repelling(count, on=None):
        terms = [{"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": f"a{n}"}}} for n in range(count)]
        return pod("odd" if on else "p", on, affinity={"podAntiAffinity": {REQUIRED: terms}})

    rack = node("a", labels={"rack": "1"})
    assert [verdicts(rack, repelling(count))["a"] for count in (100, 101)] == [[], ["too-many-terms"]]
    assert verdicts(rack, repelling(101, "a"), pod("p", labels={"app": "a100"}))["a"] != []
