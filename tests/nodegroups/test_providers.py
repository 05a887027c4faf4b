import pytest

from berth.kube.read.scrub import scrubbed
from tests.builders import ZONE, bound, manifest, node, node_group, plan, pod, pod_spec, workload
from tests.nodegroups import machines as api
from tests.nodegroups.machines import CAPACITY, CAPI, HYPERSHIFT, ROOM, deployment, machine, member, sizes
from tests.scheduling.cases import added, cases, taint, waiting, warned

NINE = workload("Deployment", "web", pod_spec(cpu=1), replicas=9)
UNDER_POOL = {f"{HYPERSHIFT}/nodePool": "default/g"}

POOLS = {
    "a MachineDeployment": deployment(),
    "one at v1beta1": deployment(version="v1beta1"),
    "a MachineSet on its own": deployment(kind="MachineSet"),
    "an OpenShift MachineSet": api.openshift_set(),
    "a NodePool with replicas": [
        api.node_pool(),
        deployment("cp/g", notes=UNDER_POOL | ROOM | sizes(0, 0)),
        node_group("g"),
    ],
    "a NodePool with autoScaling": [
        api.node_pool(autoScaling={"min": 0, "max": 5}),
        deployment("cp/g", notes=UNDER_POOL | ROOM),
    ],
}


@cases("objects", POOLS)
def test_a_pool_grows_from_zero_by_its_annotations_and_so_does_its_snapshot(objects):
    assert added(plan(objects, NINE)) == {"g": 3}
    assert plan(scrubbed(objects), NINE) == plan(objects, NINE)


@cases(
    "objects, expected",
    {
        "up to its annotation's maximum": (deployment(notes=ROOM | sizes(most=2)), {"g": 2}),
        "a tighter NodeGroup wins": ([deployment(), node_group("g", maxSize=1)], {"g": 1}),
        "a looser one does not": ([deployment(notes=ROOM | sizes(most=2)), node_group("g")], {"g": 2}),
        "replicas with no Machine yet are on their way": (deployment(replicas=2), {"g": 1}),
        "so is a Machine with no node": ([deployment(replicas=2), member("a"), machine("b")], {"g": 1}),
        "a failed Machine is not": ([deployment(replicas=2), member("a"), machine("b", phase="Failed")], {"g": 2}),
        "but it counts toward the maximum": (
            [deployment(replicas=1, notes=ROOM | sizes(most=2)), machine("b", failureMessage="no quota")],
            {"g": 1},
        ),
        "a node is linked by its provider's ID": (
            [deployment(replicas=1), node("a", 4, providerID="x://1"), machine("m", provider_id="x://1")],
            {"g": 2},
        ),
        "or by annotation, with no Machines in the input": (
            [
                deployment(replicas=1),
                node(
                    "a", 4, meta={"annotations": {f"{CAPI}/owner-kind": "MachineSet", f"{CAPI}/owner-name": "g-x7k2p"}}
                ),
            ],
            {"g": 2},
        ),
        "real nodes win over the annotations": (
            [deployment(replicas=1, notes=sizes() | ROOM | {f"{CAPACITY}cpu": "64"}), member("a")],
            {"g": 2},
        ),
    },
)
def test_how_many_are_added(objects, expected):
    assert added(plan(objects, NINE)) == expected


@cases(
    "objects, code",
    {
        "no maximum": (deployment(notes=ROOM), "group-not-autoscaled"),
        "paused": (deployment(notes=ROOM | sizes() | {f"{CAPI}/paused": ""}), "group-paused"),
        "its cluster is paused": (
            deployment() | {"status": {"conditions": [{"type": "Paused", "status": "True"}]}},
            "group-paused",
        ),
        "a minimum above the maximum": (deployment(notes=ROOM | sizes(3, 2)), "group-annotation-invalid"),
        "paused for good": ([api.node_pool(notes=ROOM | sizes(), pausedUntil="true")], "group-paused"),
        "a size that is no number": (deployment(notes=ROOM | sizes(most="ten")), "group-annotation-invalid"),
        "a threshold that is no share": (
            deployment(notes=ROOM | sizes() | {f"{CAPI}/autoscaling-options-scaledownutilizationthreshold": "nan"}),
            "group-annotation-invalid",
        ),
        "two of one name": ([deployment(), deployment(kind="MachineSet")], "group-name-taken"),
    },
)
def test_a_pool_that_must_not_be_scaled_says_why(objects, code):
    result = plan(objects, pod("p"))
    assert (added(result), waiting(result)["p"][-1]) == ({}, code)


@cases(
    "objects, expected, warnings",
    {
        "the cluster with a node here": (
            [deployment(replicas=1), member("a"), deployment("h", cluster="other")],
            {"g": 2},
            [],
        ),
        "the only one with no node elsewhere": (
            [deployment(), deployment("h", cluster="other"), machine("cp", "", "far", "other")],
            {"g": 3},
            [],
        ),
        "none, where nothing tells": ([deployment(), deployment("h", cluster="other")], {}, ["cluster-ambiguous"]),
        "not one whose node only has the same name": (
            [deployment(replicas=1), node("a", 0, providerID="x://1"), machine("m", "g", "a", provider_id="x://2")],
            {},
            ["machines-of-another-cluster"],
        ),
    },
)
def test_only_this_clusters_pools_are_used(objects, expected, warnings):
    result = plan(objects, NINE)
    assert (added(result), warned(result)) == (expected, warnings)


@cases(
    "pool",
    {
        "annotations": deployment(
            notes=ROOM | sizes() | {f"{CAPACITY}labels": f"{ZONE}=a, disk=ssd", f"{CAPACITY}taints": "db=1:NoSchedule"}
        ),
        "OpenShift's template": api.openshift_set(metadata={"labels": {"disk": "ssd"}}, taints=[taint("db")]),
        "a NodePool's spec": api.node_pool(
            notes=ROOM | sizes(), nodeLabels={ZONE: "a", "disk": "ssd"}, taints=[taint("db")]
        ),
    },
)
def test_labels_and_taints_are_known_before_there_is_a_node(pool):
    choosy = pod("p", nodeSelector={ZONE: "a", "disk": "ssd"}, tolerations=[{"key": "db", "operator": "Exists"}])
    result = plan(pool, choosy, pod("intolerant"))
    assert (added(result), list(waiting(result))) == ({"g": 1}, ["intolerant"])


def test_an_azure_zone_is_named_as_its_nodes_will_name_it():
    pool = api.openshift_set(cloud={"vmSize": "Standard_D4s_v3", "location": "westeurope", "zone": "2"})
    (entry,) = plan(pool, bound("c", zone="westeurope-2"), pod("p", claims=["c"]))["scaleUp"]
    assert (entry["details"][0]["zone"], entry["details"][0]["instanceType"]) == ("westeurope-2", "Standard_D4s_v3")


@pytest.mark.parametrize(
    "other",
    [
        manifest("karpenter.sh/v1", "NodePool", "g", spec={"nodeLabels": "many"}),
        manifest("machineconfiguration.openshift.io/v1", "MachineConfig", "00-worker"),
        manifest(f"{CAPI}/v1beta2", "MachinePool", "g"),
    ],
)
def test_kinds_with_like_names_are_passed_over(other):
    assert waiting(plan(other, pod("p"))) == {"p": ["no-nodes"]}


def test_a_pool_whose_instance_type_was_changed_is_not_taken_for_its_old_nodes():
    pool = api.openshift_set(replicas=1)
    old = node(
        "g-old",
        0,
        labels={"node.kubernetes.io/instance-type": "t3.nano", "machine.openshift.io/cluster-api-machineset": "g"},
    )
    (entry,) = plan(pool, old, NINE)["scaleUp"]
    assert (entry["count"], entry["details"][0]["instanceType"]) == (3, "m5.xlarge")


def test_a_snapshot_keeps_no_free_text_of_a_machines():
    copy = {"annotations": {f"{CAPI}/conversion-data": "hunter2"}}
    objects = [machine("m", meta=copy, failureMessage="hunter2"), api.openshift_set(cloud={"userData": "hunter2"})]
    assert "hunter2" not in str(scrubbed(objects))
