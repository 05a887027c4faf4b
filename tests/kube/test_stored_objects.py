"""An object that an API server has stored is kept whatever it holds, and is counted on the safe side."""

import copy
import random

import pytest

from berth.cluster.admission.workloads import missing
from berth.cluster.pdb_status import budgets_of, disruptions_allowed
from berth.kube.objects.pod import Pod
from berth.kube.quantity import LARGEST, parse_quantity, parse_stored_quantity
from berth.upgrade.plan import plan_upgrade
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.catalog import STRATEGIES
from tests.builders import (
    REQUIRED,
    bound,
    budget,
    claim,
    cluster_of,
    container,
    csi_node,
    flatten,
    manifest,
    node,
    node_group,
    owner,
    plan,
    pod,
    pod_spec,
    prepare,
    stateful_set,
    storage_class,
    typed,
    verdicts,
    workload,
)
from tests.kube.reading import stored, table

NEWER = {"key": "tier", "operator": "Matches", "values": ["a.*"]}
ODD_SPECS = {
    "a grace period of 2^62": {"terminationGracePeriodSeconds": 2**62},
    "a memory limit of 1e2000": {"containers": [container(cpu=3, memory=1, limits={"memory": "1e2000"})]},
    "a newer operator": {
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [NEWER]}]}}}
    },
    "a newer protocol": {"containers": [container(cpu=3) | {"ports": [{"hostPort": 1, "protocol": "QUIC"}]}]},
    "a field of another type": {"tolerations": {"all": True}},
}


def warned(warnings):
    return {(each.code, each.object) for each in warnings}


def limit_range(**item):
    return manifest("v1", "LimitRange", "odd", meta=stored(), spec={"limits": [{"type": "Container"} | item]})


@pytest.mark.parametrize("spec", ODD_SPECS.values(), ids=ODD_SPECS.keys())
def test_a_bound_pod_keeps_its_node_requests_and_volumes(spec):
    objects = [node("a", cpu=4), csi_node("a", 1), storage_class(), bound("one"), bound("two")]
    objects.append(pod("odd", on="a", cpu=3, claims=["one"], meta=stored(), **spec))
    assert verdicts(objects, pod("p", cpu=3, claims=["two"])) == {"a": ["insufficient-resource", "attach-slots-full"]}
    assert warned(prepare(objects)[1]) == {("field-unreadable", "Pod/default/odd")}


@table(
    ("spec", "codes"),
    {
        "a long grace period changes nothing": (ODD_SPECS["a grace period of 2^62"], []),
        "a huge request fits nowhere": ({"memory": "1e2000"}, ["insufficient-resource"]),
        "a newer operator": (ODD_SPECS["a newer operator"], ["field-not-understood"]),
        "a newer preemption policy": ({"preemptionPolicy": "Sometimes"}, ["field-not-understood"]),
        "null is unset": ({"memory": None, "nodeSelector": None, "priority": 3.0}, []),
    },
)
def test_a_pending_pod_waits_only_for_what_is_not_understood(spec, codes):
    assert verdicts(node("a"), pod("p", meta=stored(), **spec)) == {"a": codes}


@pytest.mark.parametrize("grace", [2**39, 2**62])
def test_an_upgrade_is_planned_around_an_endless_grace_period(grace):
    odd = pod("odd", on="a", meta=stored() | owner("ReplicaSet", "web"), terminationGracePeriodSeconds=grace)
    cluster, warnings = prepare(node("a"), node("b"), odd)
    assert "counted as 604800" in warnings[0].message
    (result,) = plan_upgrade(cluster, Settings(), [STRATEGIES["fastest"]]).profiles
    assert 604_800 < result.seconds < 3 * 604_800


def test_the_pods_of_a_template_that_is_not_understood_wait():
    odd = workload("Deployment", "web", pod_spec(preemptionPolicy="Sometimes"), stored())
    assert verdicts(node("a"), odd, key="default/web-new-1") == {"a": ["field-not-understood"]}


def test_the_pods_of_an_invalid_template_wait():
    odd = workload("DaemonSet", "web", {"containers": [container(cpu=2, limits={"cpu": 1})]}, stored())
    assert verdicts(node("a"), odd, key="default/web-a") == {"a": ["admission-refused"]}


def test_a_pod_waits_for_a_claim_that_is_not_understood():
    objects = [node("a"), csi_node("a"), storage_class(), claim("one", mode="WriteTwice", meta=stored())]
    assert verdicts(objects, pod("p", claims=["one"])) == {"a": ["field-not-understood"]}


def test_a_refused_pod_does_not_keep_a_node_from_another_of_its_shape():
    pods = [pod("a-odd", meta=stored(), priority=0, hostNetwork="maybe"), pod("b", meta=stored(), priority=0)]
    result = plan(node_group("g", {"allocatable": {"cpu": 4, "memory": "8Gi", "pods": 10}}), pods)
    assert [each["pod"] for each in result["placements"]] == ["default/b"]


def test_a_machine_pool_that_is_not_understood_is_paused():
    (pool,) = typed(
        manifest("cluster.x-k8s.io/v1beta2", "MachineDeployment", "m", meta=stored(), spec={"replicas": -1})
    )
    assert pool.paused


def test_a_node_group_that_is_not_understood_is_not_scaled():
    group = node_group("g", {"allocatable": {"cpu": 4, "memory": "8Gi", "pods": 10}}, maxSize="few")
    group["metadata"] |= stored()
    assert plan(group, pod("p"))["placements"] == []


def test_a_newer_taint_effect_keeps_pods_off():
    odd = node("a", meta=stored(), taints=[{"key": "k", "effect": "NoAdmit"}])
    assert verdicts(odd, pod("p")) == {"a": ["taint"]}


def test_an_unreadable_attach_limit_is_not_unlimited():
    odd = csi_node("a", "many")
    odd["metadata"] |= stored()
    assert verdicts(node("a"), odd, storage_class(), bound("one"), pod("p", claims=["one"]))["a"] == [
        "attach-slots-full"
    ]


def test_a_volume_with_a_newer_node_affinity_is_not_anywhere():
    own, volume = bound("one", nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": [NEWER]}]}})
    volume["metadata"] |= stored()
    assert verdicts(node("a"), csi_node("a"), own, volume, pod("p", claims=["one"]))["a"]


@pytest.mark.parametrize(
    "spec", [{"minAvailable": "most"}, {"selector": {"matchExpressions": [NEWER]}, "minAvailable": 1}]
)
def test_an_unreadable_budget_still_protects_its_pods(spec):
    odd = budget("b", {"app": "web"}, **spec)
    odd["metadata"] |= stored()
    cluster = cluster_of(node("a"), odd, pod("p", on="a", labels={"app": "web"}))
    assert [disruptions_allowed(cluster, each) for each in budgets_of(cluster, cluster.get(Pod, "default/p"))] == [0]


@table(
    ("item", "codes"),
    {
        "any request is above a negative minimum": ({"min": {"cpu": "-1"}}, []),
        "no limit is below a negative maximum": ({"max": {"cpu": "-1"}}, ["admission-refused"]),
        "a negative default is not valid": ({"defaultRequest": {"ephemeral-storage": "-1"}}, ["admission-refused"]),
    },
)
def test_a_negative_limit_range_acts_as_on_the_server_and_only_in_its_namespace(item, codes):
    objects = [node("a"), limit_range(**item), pod("p"), pod("other/p")]
    assert verdicts(objects) == {"a": codes}
    assert verdicts(objects, key="other/p") == {"a": []}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_two_billion_replicas_leave_other_workloads_whole(kind):
    huge = workload(kind, "huge", meta=stored(), replicas=2 * 10**9, parallelism=2 * 10**9)
    cluster, warnings = prepare(node("a"), huge, workload("Deployment", "web", meta=stored(), replicas=1001))
    assert len(cluster.pending) == 1000 + 1001
    assert warned(warnings) == {("pods-left-out", f"{kind}/default/huge")}


def test_the_largest_stored_workloads_are_the_ones_that_are_cut(monkeypatch):
    monkeypatch.setattr(missing, "MAX_STORED_PODS", 10)
    sizes = {"a": 9, "b": 9, "c": 2}
    cluster, warnings = prepare([workload("Deployment", name, meta=stored(), replicas=n) for name, n in sizes.items()])
    assert len(cluster.pending) == 10
    assert [each.object for each in warnings] == ["Deployment/default/a", "Deployment/default/b"]


@table(
    ("text", "millis"),
    {
        "a huge exponent": ("100e1998", LARGEST),
        "an exponent past int32": ("1e" + "9" * 30, LARGEST),
        "a tiny amount rounds up": ("1e-2000", 1),
        "many digits": ("9" * 100_000, LARGEST),
        "a last digit far behind the point rounds up": ("1." + "0" * 200 + "1Ki", parse_quantity("1Ki") + 1),
        "negative": ("-1500m", -1500),
    },
)
def test_stored_quantities(text, millis):
    assert parse_stored_quantity(text) == millis


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@pytest.mark.parametrize("seed", range(3))
def test_no_value_drops_an_object_or_stops_a_plan(seed):
    rng, values = random.Random(seed), [-1, 2**62, 2**70, 0.5, "", "New", "1e2000", "-1", None, True, [], [7], {}]
    base = [node("a", taints=[{"key": "k", "effect": "PreferNoSchedule"}]), csi_node("a"), storage_class(), bound("v")]
    base += [pod("p", on="a", claims=["v"]), pod("q"), stateful_set("db", 2), workload("DaemonSet", "agent")]
    base += [budget("b", {"app": "db"}, minAvailable=1), limit_range(max={"cpu": 4}), node_group("g", maxSize=1)]
    for _ in range(15):
        objects = copy.deepcopy(flatten(base))
        for found in objects:
            found["metadata"] |= stored()
        for found in rng.sample([each for each in objects if "spec" in each], 3):
            holder, key = rng.choice([(found, "spec"), *places(found["spec"])])
            holder[key] = rng.choice(values if key != "replicas" else values[3:])
        assert len(typed(objects)) == len(objects)
        assert plan(objects)["kind"] == "Plan"
