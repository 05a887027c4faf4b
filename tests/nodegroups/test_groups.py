from berth.cluster.load import newest_timestamp
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import find_groups, nodes_left_now
from berth.nodegroups.template import usable_templates
from berth.nodegroups.upcoming import add_upcoming_nodes
from tests.builders import cluster_of, manifest, node_group, plan, pod, typed
from tests.nodegroups.machines import deployment, member
from tests.nodegroups.pools import full_member
from tests.scheduling.cases import added, cases, placed, waiting, warned


def marks(annotations, **labels):
    return {"meta": {"annotations": annotations}, "labels": labels}


MACHINE = {"machine.openshift.io/machine": "openshift-machine-api/work-x7k2p"}


@cases(
    "fields",
    {
        "EKS": {"labels": {"eks.amazonaws.com/nodegroup": "work"}},
        "eksctl": {"labels": {"alpha.eksctl.io/nodegroup-name": "work"}},
        "GKE": {"labels": {"cloud.google.com/gke-nodepool": "work"}},
        "AKS": {"labels": {"kubernetes.azure.com/agentpool": "work"}},
        "Karpenter": {"labels": {"karpenter.sh/nodepool": "work"}},
        "HyperShift": {"labels": {"hypershift.openshift.io/nodePool": "work"}},
        "Cluster API by label": {"labels": {"cluster.x-k8s.io/deployment-name": "work"}},
        "Cluster API by annotation": marks(
            {"cluster.x-k8s.io/owner-kind": "MachineSet", "cluster.x-k8s.io/owner-name": "work"}
        ),
        "OpenShift": marks(MACHINE),
    },
)
def test_discovery(fields):
    result = plan(full_member("n", None, **fields), pod("p"))
    assert (placed(result), warned(result)) == ({"p": "work-new-1"}, ["group-max-size-unknown"])


@cases("fields", {"no marks": {}, "a control plane machine": marks(MACHINE, **{"node-role.kubernetes.io/master": ""})})
def test_no_group(fields):
    assert added(plan(full_member("n", None, **fields), pod("p"))) == {}


def test_a_node_group_fills_the_gaps_of_a_discovered_group():
    member = full_member("n", None, labels={"karpenter.sh/nodepool": "work"})
    declared = manifest("berth.dev/v1alpha1", "NodeGroup", "work", spec={"maxSize": 2, "pricePerHour": 0.5})
    result = plan(member, declared, pod("p", cpu=4), pod("q", cpu=4))
    assert (added(result), result["addedCostPerHour"]) == ({"work": 1}, 0.5)
    assert waiting(result) == {"q": ["insufficient-resource", "group-at-max-size"]}


def test_a_selected_node_leaves_its_discovered_group():
    member = full_member("n", labels={"karpenter.sh/nodepool": "work"})
    assert added(plan(member, node_group("g", maxSize=1), pod("p"))) == {}


def test_overlapping_groups_get_a_warning():
    twin = node_group("twin", nodeSelector={"matchLabels": {"pool": "g"}})
    result = plan(full_member("n"), node_group("g"), twin, pod("p"))
    assert (added(result), warned(result)) == ({"g": 1}, ["groups-overlap"])


def test_a_group_with_nothing_to_copy_cannot_grow():
    result = plan(node_group("g"), pod("p"))
    assert added(result) == {}
    assert "group-without-template" in warned(result)


@cases(
    "objects, joins",
    {
        "a NodeGroup": ([node_group("g", maxSize=10), full_member("a"), full_member("b")], full_member("c")),
        "a pool with an upcoming node": ([deployment(replicas=2), member("a")], [deployment(replicas=3), member("c")]),
    },
)
def test_real_upcoming_and_simulated_nodes_each_count_once_toward_the_maximum(objects, joins):
    cluster = cluster_of(objects)
    templates = usable_templates(cluster, find_groups(cluster), now := newest_timestamp(cluster), [])
    builder = NodeBuilder(cluster, templates)
    assert nodes_left_now(cluster) == {"g": 8}
    with cluster.what_if():
        add_upcoming_nodes(cluster, builder, templates, now)
        builder.add(templates[0], "g-new-1")
        assert nodes_left_now(cluster) == {"g": 7}
    for found in typed(joins):
        cluster.upsert(found)
    assert nodes_left_now(cluster) == {"g": 7}
