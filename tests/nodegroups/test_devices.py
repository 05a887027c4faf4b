"""The DRA devices of new nodes, and the nodes that a scale-up adds for pods that need them."""

import msgspec
import pytest

from berth.autoscaler.status import to_remember
from berth.cluster.load import newest_timestamp
from berth.kube.objects.devices import ResourceSlice
from berth.kube.objects.resource_claims import ResourceClaim
from berth.kube.quantity import quantity_text
from berth.nodegroups.group import find_groups
from berth.nodegroups.headroom import Headroom
from berth.nodegroups.offering import NodeDescription
from berth.nodegroups.template import usable_templates
from tests import builders as make
from tests.autoscaler.scene import NEW, Scene, increased
from tests.builders import node, node_group, plan, pod
from tests.device_builders import (
    DRIVER,
    GPU,
    GPUS,
    attribute,
    claim_template,
    device,
    device_class,
    extended_spec,
    from_template,
    gpu_node,
    request,
    resource_claim,
    resource_slice,
    running,
    trainers,
    using,
)
from tests.nodegroups import karpenter, machines
from tests.scheduling.cases import added, cases, placed, waiting

ROOM = {"allocatable": {"cpu": 8, "memory": "32Gi"}}
NOW = make.manifest("v1", "Namespace", "clock", meta={"creationTimestamp": "2026-01-01T12:00:00Z"})
YOUNG = {"creationTimestamp": "2026-01-01T11:59:00Z"}
OLD = {"creationTimestamp": "2026-01-01T01:00:00Z"}
FULL = [gpu_node("a"), running("old", "a", "gpu-0", "gpu-1"), node_group("gpu")]
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io"
SICK = {"taints": [{"key": "sick", "effect": "NoSchedule"}]}


def declared(name="gpu", count=2, price=None, **fields):
    spec = {} if price is None else {"pricePerHour": price}
    return node_group(name, ROOM | {"devices": [{"driver": DRIVER, "count": count} | fields]}, **spec)


def annotated(count="2", replicas=0):
    notes = machines.sizes() | machines.ROOM | {f"{CAPACITY}/dra-driver": DRIVER, f"{CAPACITY}/gpu-count": count}
    return machines.deployment("gpu", replicas, notes)


def last_codes(result):
    return {codes[-1] for codes in waiting(result).values()}


@pytest.mark.parametrize("spec", [{}, extended_spec()], ids=["claims", "extended"])
@pytest.mark.parametrize("group", [FULL, declared(), annotated()], ids=["copied", "declared", "annotated"])
def test_five_pods_get_three_nodes_of_two_devices(group, spec):
    result = plan(GPUS, group, trainers(5, **spec))
    assert (added(result), waiting(result)) == ({"gpu": 3}, {})
    assert result["scaleUp"][0]["limitedBy"]["code"] == "limited-by-devices"
    assert result["mix"]["cost"] == result["mix"]["lowerBound"]


def test_claims_and_extended_resources_draw_on_the_same_devices():
    assert added(plan(GPUS, annotated(), trainers(2), trainers(2, "other", **extended_spec()))) == {"gpu": 2}


@pytest.mark.parametrize("spec", [{}, extended_spec()], ids=["claims", "extended"])
def test_the_mix_counts_devices(spec):
    result = plan(GPUS, declared("small", 1, price=1), declared("large", 8, price=6), trainers(10, **spec))
    assert added(result) == {"large": 1, "small": 2}
    assert (result["mix"]["cost"], result["mix"]["lowerBound"]) == (8, 8)


def test_the_bound_holds_where_requests_share_a_device():
    shareable = {"allowMultipleAllocations": True, "capacity": {"memory": {"value": "40Gi"}}}
    part = claim_template("gpu", request(capacity={"requests": {"memory": "10Gi"}}))
    result = plan(device_class(), part, declared(count=1, price=1, **shareable), trainers(9))
    assert added(result) == {"gpu": 3}
    assert result["mix"]["lowerBound"] <= 3


def test_partitions_are_copied_with_their_counters():
    def part(name, amount):
        return device(name, consumesCounters=[{"counterSet": "gpu", "counters": {"memory": {"value": amount}}}])

    parts = [part("half-0", "20Gi"), part("half-1", "20Gi"), part("whole", "40Gi")]
    counters = [{"name": "gpu", "counters": {"memory": {"value": "40Gi"}}}]
    member = [node("a", labels={"pool": "gpu"}), resource_slice("a", parts, sharedCounters=counters)]
    result = plan(GPUS, member, node_group("gpu", pricePerHour=1), trainers(8))
    assert (added(result), waiting(result)) == ({"gpu": 3}, {})
    assert "100% of gpu.example.com devices" in result["scaleUp"][0]["limitedBy"]["message"]


def test_a_device_plugin_and_dra_may_serve_one_resource_in_different_groups():
    plugin = node_group("plugin", {"allocatable": ROOM["allocatable"] | {GPU: 4}, "devices": []}, pricePerHour=3)
    result = plan(GPUS, plugin, declared(count=1, price=1), trainers(4, "old", **extended_spec()), trainers(1))
    assert added(result) == {"gpu": 1, "plugin": 1}
    assert result["mix"]["lowerBound"] <= result["mix"]["cost"] == 4


def test_the_autoscaler_adds_no_node_for_a_pod_whose_claim_has_not_been_created():
    refused = [pod(f"p{number}", meta=NEW, **from_template()) for number in range(4)]
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    status["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": "own"}]
    claiming = [pod("q", meta=NEW, status=status, **from_template()), resource_claim("own")]
    assert increased(Scene(GPUS, annotated(), refused, claiming).at(0)) == {"gpu": 1}


def test_pods_that_share_a_claim_get_one_node_that_holds_them_all():
    large = node_group("large", {"allocatable": {"cpu": 16, "memory": "32Gi"}, "devices": [{"driver": DRIVER}]})
    result = plan(GPUS, declared(), large, resource_claim("model"), trainers(4, cpu=3, **using("model")))
    assert (added(result), waiting(result)) == ({"large": 1}, {})


def test_a_daemon_takes_its_device_on_each_new_node():
    daemon = make.workload("DaemonSet", "watch", make.pod_spec(**from_template()))
    assert added(plan(GPUS, declared(), daemon, trainers(4))) == {"gpu": 4}
    copied = [gpu_node("a"), running("watch-a", "a", "gpu-0", kind="DaemonSet", of="watch"), node_group("gpu")]
    assert added(plan(GPUS, copied, trainers(4))) == {"gpu": 3}


def test_a_cap_counts_the_devices_that_serve_its_resource():
    result = plan(GPUS, FULL, trainers(9, **extended_spec()), caps={GPU: 6})
    assert (added(result), last_codes(result)) == ({"gpu": 2}, {"cluster-cap"})


@cases(
    "booting",
    {
        "no slice": node("fresh", labels={"pool": "gpu"}, meta=YOUNG),
        "no slice, at any age": node("fresh", labels={"pool": "gpu"}, meta=OLD),
        "part of its pool": [
            node("fresh", labels={"pool": "gpu"}, meta=YOUNG),
            resource_slice("fresh", 0, pool={"resourceSliceCount": 2}),
        ],
    },
)
def test_a_node_is_upcoming_until_it_publishes_its_slices(booting):
    result = plan(GPUS, NOW, FULL, booting, trainers(3))
    assert [each["expectedNode"] for each in result["pending"]] == ["fresh", "fresh"]
    assert added(result) == {"gpu": 1}


def test_the_first_node_of_a_group_is_awaited_too():
    assert added(plan(GPUS, NOW, declared(), node("fresh", labels={"pool": "gpu"}, meta=YOUNG), trainers(2))) == {}
    assert added(plan(GPUS, annotated(replicas=1), trainers(3))) == {"gpu": 1}


def test_old_nodes_are_not_awaited_where_few_run_the_driver():
    result = plan(GPUS, NOW, FULL, [node(name, labels={"pool": "gpu"}, meta=OLD) for name in "bc"], trainers(2))
    assert (added(result), waiting(result)) == ({"gpu": 1}, {})


def test_claims_keep_their_devices_while_a_driver_restarts():
    restarting = [node("b", labels={"pool": "gpu"}), running("held", "b", "gpu-0", "gpu-1")]
    assert added(plan(GPUS, FULL, restarting, trainers(1))) == {"gpu": 1}


@cases(
    "devices, nodes",
    {
        "one is faulty": ([device("gpu-0", **SICK), device("gpu-1")], {"gpu": 1}),
        "all are tainted": ([device("gpu-0", **SICK), device("gpu-1", **SICK)], {}),
    },
)
def test_only_a_usual_taint_is_copied(devices, nodes):
    assert added(plan(GPUS, gpu_node("a", devices), node_group("gpu"), trainers(3))) == nodes


def test_no_node_is_added_for_one_particular_device():
    by_uuid = claim_template("gpu", request(f'{attribute("uuid")} == "GPU-1"'))
    only = gpu_node("a", [device("gpu-0", {"uuid": "GPU-1"})])
    result = plan(device_class(), by_uuid, only, node_group("gpu"), trainers(2))
    assert (added(result), last_codes(result)) == ({}, {"group-unsuitable"})


def test_an_empty_group_says_that_its_devices_are_unknown():
    result = plan(GPUS, node_group("gpu", ROOM), trainers(1))
    assert (added(result), last_codes(result)) == ({}, {"group-devices-unknown"})
    assert last_codes(plan(GPUS, node_group("gpu", ROOM | {"devices": []}), trainers(1))) == {"group-unsuitable"}


def test_an_undeclared_attribute_keeps_a_pod_off_that_group_alone():
    picky = [claim_template("big", request(f"{attribute('model')} == 'h100'")), pod("p", **from_template("big"))]
    assert last_codes(plan(GPUS, annotated(), picky)) == {"group-devices-unknown"}
    result = plan(GPUS, annotated(), declared("h100", 1, attributes={"model": {"string": "h100"}}), picky, trainers(2))
    assert placed(result)["p"] == "h100-new-1"


def test_a_device_count_that_no_node_has_is_a_bad_annotation():
    assert "group-annotation-invalid" in {each["code"] for each in plan(GPUS, annotated("99999"), pod("p"))["warnings"]}


def test_a_description_without_devices_keeps_the_fingerprint_that_was_stored_with_it():
    assert NodeDescription({"a": "b"}, infrastructure="large/").fingerprint == "a6d6977c"


def test_a_group_comes_back_from_zero_with_the_devices_that_it_had():
    cluster = make.cluster_of(GPUS, gpu_node("a", [device(name, memory="40Gi") for name in "xy"]), node_group("gpu"))
    (template,) = usable_templates(cluster, find_groups(cluster), newest_timestamp(cluster), [])
    remembered = msgspec.to_builtins(to_remember(cluster, template.group, template), enc_hook=quantity_text)
    large = request(f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0')
    empty = node_group("gpu") | {"status": {"remembered": remembered}}
    assert added(plan(device_class(), claim_template("gpu", large), empty, trainers(3))) == {"gpu": 2}


def test_karpenter_launches_no_node_for_devices_that_only_dra_knows_of():
    only = karpenter.rule(karpenter.TYPE, "In", "m5.2xlarge")
    pool = [karpenter.node_pool("main", only, karpenter.ON_DEMAND), karpenter.node_class()]
    pool += [karpenter.pool_node("a"), resource_slice("a", 2)]
    result = plan(GPUS, pool, trainers(3))
    assert (added(result), last_codes(result)) == ({}, {"karpenter-ignores-dra"})
    assert last_codes(plan(GPUS, pool, trainers(3, **extended_spec()))) == {"karpenter-ignores-dra"}


def test_karpenter_launches_nodes_for_an_extended_resource_that_the_type_lists():
    only = karpenter.rule(karpenter.TYPE, "In", "g5.xlarge")
    pool = [karpenter.node_pool("main", only, karpenter.ON_DEMAND), karpenter.node_class()]
    pool += [karpenter.pool_node("a", "g5.xlarge"), resource_slice("a", 1)]
    asking = trainers(3, resourceClaims=[], containers=[make.container(limits={"nvidia.com/gpu": 1})])
    assert added(plan(device_class(extendedResourceName="nvidia.com/gpu"), pool, asking)) == {"main": 2}


def test_headroom_is_kept_when_a_claim_changes():
    cluster = make.cluster_of(GPUS, FULL, trainers(1))
    headroom, (waiting_pod,) = Headroom(cluster), cluster.pending.values()
    assert headroom.add_node(waiting_pod) == "gpu-new-1"
    groups = headroom._groups
    headroom.notice(None, cluster.get(ResourceClaim, "default/old-gpu"))
    assert headroom._groups is groups
    headroom.notice(None, cluster.get(ResourceSlice, "a"))
    assert headroom._groups is None
