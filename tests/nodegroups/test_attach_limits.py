from tests.builders import EBS, csi_node, manifest, node, plan, stateful_set, storage_class
from tests.nodegroups.machines import CAPACITY, ROOM, deployment, member, sizes
from tests.nodegroups.pools import group
from tests.scheduling.cases import added, cases, warned

TYPE = "node.kubernetes.io/instance-type"
DISKS = [storage_class(), stateful_set("s", 24)]
SAME_TYPE = [node("peer", 0, labels={TYPE: "m5"}), csi_node("peer", 2)]
OWN_NODE = [node("own", 0, labels={"pool": "g"}), csi_node("own", 4)]


def typed_group(drivers=None, **status):
    return group(drivers=drivers, template={"labels": {TYPE: "m5"}}) | {"status": status}


def remembering(limit, drivers=None, **fields):
    return typed_group(drivers, remembered={"csiDrivers": [{"name": EBS, "attachLimit": limit}]} | fields)


def annotated(limit):
    return deployment(notes=ROOM | sizes(most=30) | {f"{CAPACITY}csi-driver": f" {EBS} = {limit}, efs.csi.aws.com=0"})


@cases(
    "objects, limit, source",
    {
        "the NodeGroup": ([remembering(3, [{"name": EBS, "attachLimit": 8}]), annotated(6), SAME_TYPE], 8, "declared"),
        "the annotation": ([remembering(3), annotated(6), SAME_TYPE], 6, "annotation"),
        "where 0 is no limit": (annotated(0), None, "annotation"),
        "the group's nodes": ([remembering(3), OWN_NODE, SAME_TYPE], 4, "group-nodes"),
        "nodes it once had": ([remembering(3), SAME_TYPE], 3, "remembered"),
        "nodes of the same type": ([typed_group(), SAME_TYPE], 2, "instance-type"),
        "also for a driver declared without a limit": ([typed_group([{"name": EBS}]), SAME_TYPE], 2, "instance-type"),
        "not what was remembered of another kind of machine": (
            [remembering(3, fingerprint="old"), deployment(notes=ROOM | sizes(most=30)), SAME_TYPE],
            2,
            "instance-type",
        ),
    },
)
def test_the_best_source_gives_the_limit_and_is_named(objects, limit, source):
    result = plan(objects, DISKS)
    (entry,) = result["scaleUp"]
    assert (entry["details"][0]["attachLimits"][EBS], entry["details"][0]["attachLimitSources"][EBS]) == (limit, source)
    assert (entry["count"], result["pending"]) == (24 // (limit or 24), [])


def test_a_peers_driver_is_not_expected_of_a_group_whose_own_nodes_lack_it():
    own = [node("own", labels={"pool": "g", TYPE: "m5"}), csi_node("own", drivers={"efs.csi.aws.com": None})]
    result = plan(typed_group(), own, SAME_TYPE, DISKS)
    assert (added(result), {entry["expectedNode"] for entry in result["pending"]}) == ({}, {None})


def test_an_annotation_above_what_nodes_report_is_warned_of():
    assert warned(plan(deployment(replicas=1), member("a", limit=2), DISKS)) == ["declared-limit-too-high"]


def test_remembered_storage_capacity_lets_a_group_grow_from_zero():
    driver = manifest("storage.k8s.io/v1", "CSIDriver", EBS, spec={"storageCapacity": True})
    assert added(plan(remembering(12), driver, DISKS)) == {}
    assert added(plan(remembering(12, storageCapacity={"gp3": "100Gi"}), driver, DISKS)) == {"g": 2}
