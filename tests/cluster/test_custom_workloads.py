import json

import pytest

from berth.cluster.owners import owner_ref, workload_of
from berth.cluster.prepare import prepare_cluster
from berth.disruption.availability import Availability
from berth.disruption.pdb import PdbTracker
from berth.disruption.pod_change import PodChange
from berth.kube.objects.pod import Pod
from berth.kube.read.trim import trimmed
from tests.builders import as_list, budget, claim, cluster_of, manifest, node, owner, plan, pod_spec, prepare, workload
from tests.cluster.workload_builders import STORED, VERSIONS, codes, custom, made, running, scaled_object
from tests.inventories import read_inventory

ROLLOUT_HASH = {"rollouts-pod-template-hash": "abc"}
ONE_DOWN = budget("web", {"app": "web"}, maxUnavailable=1)


def revision(above, replicas, name="web-abc"):
    meta = owner(above, "web", VERSIONS.get(above, "apps/v1")) | STORED
    found = workload("ReplicaSet", "web", meta=meta, replicas=replicas)
    return found | {"metadata": found["metadata"] | {"name": name}}


def expected_pods(*manifests):
    cluster = cluster_of(node("n"), ONE_DOWN, *manifests)
    return PdbTracker(cluster).status("default/web").expected


def warnings_of(tmp_path, *manifests):
    (tmp_path / "in.json").write_text(as_list(*manifests))
    return prepare_cluster(read_inventory([str(tmp_path / "in.json")]))[1]


@pytest.mark.parametrize("kind", VERSIONS)
def test_a_manifest_gets_its_pods_and_a_budget_counts_them(kind):
    cluster, warnings = prepare(custom(kind, replicas=3))
    assert [owner_ref(cluster, each) for each in cluster.pending.values()] == [f"{kind}/default/web"] * 3
    assert codes(warnings) == (["workload-assumed"] if kind == "GameSet" else [])
    assert expected_pods(custom(kind, replicas=3)) == 3


@pytest.mark.parametrize(
    ("kind", "pods"),
    [
        ("Rollout", [revision("Rollout", 2), running(2, labels=ROLLOUT_HASH)]),
        ("Rollout", running(2, labels=ROLLOUT_HASH)),
        ("CloneSet", running(2, "CloneSet", "web", VERSIONS["CloneSet"], {})),
        ("StatefulSet", running(2, "StatefulSet", "web", VERSIONS["StatefulSet"], {})),
        ("DeploymentConfig", running(2, "ReplicationController", "web-7", "v1", {"deploymentconfig": "web"})),
        ("GameSet", [revision("GameSet", 2), running(2, labels={})]),
    ],
)
def test_running_pods_count_towards_the_replicas(kind, pods):
    cluster = cluster_of(node("n"), custom(kind, replicas=3, meta=STORED), pods)
    assert len(made(cluster)) == 1
    assert {workload_of(cluster, each).ref for each in cluster.all(Pod).values()} == {f"{kind}/default/web"}


def test_an_object_that_has_a_stateful_set_make_its_pods_gets_no_more():
    child = workload("StatefulSet", "web", replicas=2, meta=owner("GameSet", "web", VERSIONS["GameSet"]))
    cluster = cluster_of(custom("GameSet", replicas=2), child)
    assert made(cluster) == ["web-0", "web-1"]
    assert owner_ref(cluster, cluster.get(Pod, "default/web-0")) == "StatefulSet/default/web"


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        (running(1), "Deployment/default/web"),
        (running(1, labels=ROLLOUT_HASH), "Rollout/default/web"),
        (running(1, labels={}), "ReplicaSet/default/web-abc"),
        ([revision("Rollout", 1), running(1)], "Rollout/default/web"),
        (running(1, "Job", "web-29900000", "batch/v1"), "CronJob/default/web"),
        (running(1, "Job", "web-20261229", "batch/v1"), "Job/default/web-20261229"),
        (
            [workload("Job", "web", meta=owner("CronJob", "hourly", "batch/v1")), running(1, "Job", "web", "batch/v1")],
            "CronJob/default/hourly",
        ),
    ],
)
def test_the_topmost_owner_need_not_be_in_the_input(manifests, expected):
    cluster = cluster_of(node("n"), manifests)
    assert [owner_ref(cluster, each) for each in cluster.all(Pod).values()] == [expected]


def test_a_budget_finds_the_deployment_in_a_dump_without_replica_sets():
    assert expected_pods(workload("Deployment", "web", replicas=3, meta=STORED), running(3)) == 3


def test_a_budget_counts_the_replica_sets_of_a_rollouts_canary():
    stable = [revision("Rollout", 3), running(3, labels={})]
    canary = [revision("Rollout", 1, "web-def"), running(1, name="web-def", labels={})]
    assert expected_pods(custom("Rollout", replicas=3, meta=STORED), stable, canary) == 4


@pytest.mark.parametrize("with_rollout", [True, False])
def test_a_drain_waits_for_the_replacement_of_a_rollouts_pod(with_rollout):
    rollout = [custom("Rollout", replicas=2, meta=STORED)] if with_rollout else []
    cluster = cluster_of(node("n"), rollout, revision("Rollout", 2), running(2, labels=ROLLOUT_HASH))
    first, second = cluster.in_order(Pod)
    availability = Availability(cluster, PdbTracker(cluster), {}, 600)
    assert availability.may_evict(first, first.created)
    availability.evicting(first, first.created)
    cluster.delete(Pod, first.key)
    availability.notice(PodChange(cluster, first.key, first, None))
    availability.review(first.created)
    assert not availability.may_evict(second, first.created)


def by_reference(**reference):
    spec = {"replicas": 2, "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"} | reference}
    return manifest(VERSIONS["Rollout"], "Rollout", "web", spec=spec)


@pytest.mark.parametrize(("replicas", "scale_down", "pods"), [(0, "never", 2), (1, "never", 3), (1, "onsuccess", 2)])
def test_a_rollout_takes_the_template_that_it_refers_to(replicas, scale_down, pods):
    source = workload("Deployment", "web", pod_spec(cpu="2"), replicas=replicas)
    cluster = cluster_of(by_reference(scaleDown=scale_down), source)
    assert [each.shape.requests["cpu"] for each in cluster.pending.values()] == [2000] * pods


def test_a_reference_to_nothing_is_a_warning():
    cluster, warnings = prepare(by_reference())
    assert (made(cluster), codes(warnings)) == ([], ["workload-ref-missing"])


def test_reserved_ordinals_get_no_pods():
    found = custom("StatefulSet", replicas=3, reserveOrdinals=[1, "3-2000000000", "4-5"])
    assert made(cluster_of(found)) == ["web-0", "web-2", "web-2000000001"]


def test_each_pod_of_a_clone_set_gets_its_own_claims():
    cluster = cluster_of(custom("CloneSet", replicas=2, volumeClaimTemplates=[claim("data")]))
    assert [each.claim_keys for each in cluster.in_order(Pod)] == [
        ["default/data-web-new-1"],
        ["default/data-web-new-2"],
    ]


def test_a_deployment_config_of_the_legacy_api_is_read():
    assert len(made(cluster_of(custom("DeploymentConfig", replicas=2) | {"apiVersion": "v1"}))) == 2


def knative(meta=None):
    return manifest(
        "serving.knative.dev/v1", "Service", "default/web", None, meta, spec={"template": {"spec": pod_spec()}}
    )


@pytest.mark.parametrize(
    "found",
    [
        knative(),
        knative(STORED),
        custom("GameSet", replicas="many"),
        manifest("postgresql.cnpg.io/v1", "Cluster", "web", spec={"instances": 3}),
        manifest("batch/v1", "CronJob", "web", spec={"jobTemplate": {"spec": {"template": {"spec": pod_spec()}}}}),
    ],
)
def test_a_kind_that_cannot_be_modelled_is_named(tmp_path, found):
    (warning,) = warnings_of(tmp_path, found)
    assert (warning.code, warning.object) == ("workload-not-modelled", f"{found['kind']}/default/web")


def test_a_dump_whose_operators_have_made_their_pods_gives_no_warning(tmp_path):
    history = manifest("apps/v1", "ControllerRevision", "r", None, STORED, data={"spec": pod_spec()})
    cron_job = manifest("batch/v1", "CronJob", "c", None, STORED, spec={"jobTemplate": pod_spec()})
    database = manifest("postgresql.cnpg.io/v1", "Cluster", "db", None, STORED, spec={"instances": 3})
    made_by_it = knative(STORED | owner("Service", "web", "serving.knative.dev/v1")) | {"kind": "Configuration"}
    assert "workload-not-modelled" not in codes(
        warnings_of(tmp_path, node("n"), history, cron_job, database, knative(STORED), made_by_it)
    )


@pytest.mark.parametrize(
    "found", [*(custom(kind, replicas=2, hook="s3cret") for kind in VERSIONS), scaled_object(triggers=["s3cret"])]
)
def test_a_snapshot_keeps_only_the_fields_that_are_read(found):
    assert "s3cret" not in json.dumps(trimmed(found))
    assert made(cluster_of(trimmed(found))) == made(cluster_of(found))


@pytest.mark.parametrize(
    ("policy", "cpu", "warned"), [("OrderedReady", 2, True), ("Parallel", 2, False), ("OrderedReady", 3, False)]
)
def test_a_plan_says_which_pods_a_stateful_set_will_not_create_yet(policy, cpu, warned):
    found = workload("StatefulSet", "db", pod_spec(cpu="1"), replicas=4, podManagementPolicy=policy)
    messages = [each["message"] for each in plan(node("n", cpu=cpu), found)["warnings"]]
    assert ["db-2 has no node. The plan counts 1 later pod " in each for each in messages] == [True] * warned
