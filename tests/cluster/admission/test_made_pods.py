from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolumeClaim
from tests.builders import bound, claim, cluster_of, manifest, node, owner, plan, pod, pod_spec, stateful_set, workload


def test_claim_templates_give_each_replica_a_claim_and_reuse_those_that_exist():
    cluster = cluster_of(stateful_set("db", 2), bound("data-db-0"))
    assert cluster.get(Pod, "default/db-1").claim_keys == ["default/data-db-1"]
    claims = cluster.all(PersistentVolumeClaim)
    assert {key: found.bound for key, found in claims.items()} == {
        "default/data-db-0": True,
        "default/data-db-1": False,
    }


def test_an_ephemeral_volume_gets_a_claim():
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}]
    cluster = cluster_of(workload("Deployment", "web", pod_spec(volumes=volumes)))
    assert list(cluster.all(PersistentVolumeClaim)) == ["default/web-new-1-tmp"]


def test_a_dumped_workloads_new_pods_get_their_namespaces_defaults():
    limits = manifest("v1", "LimitRange", "shop/r", spec={"limits": [{"type": "Container", "default": {"cpu": 2}}]})
    cluster = cluster_of(limits, workload("Deployment", "shop/web", {"containers": [{"name": "main"}]}))
    assert cluster.get(Pod, "shop/web-new-1").shape.requests == {"cpu": 2000, "pods": 1}


def test_a_new_replica_shares_the_template_hash_of_those_that_run():
    labels = {"app": "web", "pod-template-hash": "abc"}
    cluster = cluster_of(
        workload("Deployment", "web", replicas=2), pod("x", "a", labels, owner("ReplicaSet", "web-abc"))
    )
    assert cluster.get(Pod, "default/web-new-1").metadata.labels == labels


def test_a_node_name_in_a_template_is_checked_like_any_placement():
    result = plan(node("a"), node("b", cpu=1), workload("Deployment", "web", pod_spec(cpu=1, nodeName="b"), replicas=2))
    assert ([entry["node"] for entry in result["placements"]], len(result["pending"])) == (["b"], 1)
