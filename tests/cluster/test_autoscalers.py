import json

import pytest

from berth.cluster.autoscalers import autoscaler_of
from berth.cluster.load import newest_timestamp
from berth.cluster.pdb_at_minimum import budgets_blocking_at_minimum
from berth.cluster.pdb_status import disruptions_allowed
from berth.disruption.pdb import PdbTracker
from berth.doctor.checks import run_checks
from berth.doctor.context import CheckContext
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.workloads import Deployment
from berth.upgrade.plan import plan_upgrade
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.fastest import FASTEST
from tests.builders import budget, cluster_of, node, prepare, workload
from tests.cluster.workload_builders import STORED, codes, custom, hpa, made, running, scaled_object

WEB = {"app": "web"}


def dump(replicas):
    return [node("n"), node("m"), workload("Deployment", "web", replicas=replicas, meta=STORED), running(replicas)]


@pytest.mark.parametrize("overlay", [[{}], [{}, {}], [{"replicas": 1}]])
def test_a_manifest_over_a_dump_does_not_free_the_budget(overlay):
    manifests = [workload("Deployment", "web", **spec) for spec in overlay]
    cluster = cluster_of(dump(6), manifests, budget("web", WEB, maxUnavailable=1))
    assert cluster.get(Deployment, "default/web").spec.replicas == overlay[0].get("replicas", 6)
    assert (made(cluster), disruptions_allowed(cluster, cluster.get(PodDisruptionBudget, "default/web"))) == ([], 1)


@pytest.mark.parametrize(
    ("written", "autoscaler", "pods", "warned"),
    [
        ({}, hpa(4), 4, False),
        ({}, hpa(4, version="autoscaling/v1"), 4, False),
        ({}, hpa(4, kind="StatefulSet"), 1, False),
        ({"replicas": 1}, hpa(4), 4, True),
        ({"replicas": 5}, hpa(4), 5, False),
        ({"replicas": 50}, hpa(4, 8), 8, True),
        ({"replicas": 0}, hpa(4), 0, False),
        ({}, scaled_object(minReplicaCount=3), 3, False),
        ({}, scaled_object(), 1, False),
        ({"replicas": 0}, scaled_object(), 0, False),
        ({"replicas": 0}, scaled_object(minReplicaCount=3), 3, True),
        ({}, scaled_object({"annotations": {"autoscaling.keda.sh/paused-replicas": "0"}}, minReplicaCount=3), 0, False),
    ],
)
def test_a_new_workload_starts_within_its_autoscalers_range(written, autoscaler, pods, warned):
    cluster, warnings = prepare(workload("Deployment", "web", **written), autoscaler)
    assert (len(made(cluster)), codes(warnings)) == (pods, ["replicas-autoscaled"] * warned)


@pytest.mark.parametrize("change", [hpa(8), workload("Deployment", "web", replicas=8)])
def test_a_dumped_budget_needs_more_pods_once_there_are_more_replicas(change):
    dumped = budget("web", WEB, {"expectedPods": 6, "desiredHealthy": 5}, maxUnavailable=1)
    cluster = cluster_of(dump(6), dumped, change)
    assert PdbTracker(cluster).status("default/web")[:2] == (8, 7)


def test_an_autoscaler_may_scale_a_rollout():
    assert len(made(cluster_of(custom("Rollout"), hpa(3, kind="Rollout")))) == 3


def test_a_live_count_is_kept_unless_a_new_minimum_is_higher():
    pods = [made(cluster_of(dump(6), workload("Deployment", "web"), hpa(minimum))) for minimum in (2, 8)]
    assert list(map(len, pods)) == [0, 2]


@pytest.mark.parametrize(("written", "maximum", "counted"), [(1, 20, 6), (1, 4, 4), (8, 20, 8), (0, 20, 0)])
def test_an_autoscaler_undoes_a_manifests_lower_count(written, maximum, counted):
    cluster, warnings = prepare(dump(6), workload("Deployment", "web", replicas=written), hpa(1, maximum))
    assert cluster.get(Deployment, "default/web").spec.replicas == counted
    assert ["Leave replicas out" in each.fix for each in warnings] == [True] * (written != counted)


def test_a_scaled_object_comes_before_the_autoscaler_that_it_keeps():
    cluster = cluster_of(dump(2), hpa(1), scaled_object())
    assert autoscaler_of(cluster, cluster.get(Deployment, "default/web")).ref == "ScaledObject/default/web"


def at_minimum(*manifests):
    return [reason for _, reason in budgets_blocking_at_minimum(cluster_of(*manifests))]


@pytest.mark.parametrize(
    ("spec", "autoscaler", "change"),
    [
        ({"minAvailable": 2}, hpa(2), {"minReplicas": 3}),
        ({"minAvailable": "80%"}, hpa(2), {"minReplicas": 5}),
        ({"minAvailable": 1}, scaled_object(), {"minReplicaCount": 2}),
        ({"minAvailable": 1}, hpa(2), None),
        ({"maxUnavailable": "10%"}, hpa(1), None),
        ({"minAvailable": 6}, hpa(2), None),  # it blocks now, which is another finding
    ],
)
def test_a_budget_is_judged_at_the_minimum_and_the_patch_mends_it(spec, autoscaler, change):
    base = [dump(6), budget("web", WEB, **spec)]
    assert [json.loads(each.patch.body)["spec"] for each in at_minimum(base, autoscaler)] == [change] * bool(change)
    assert not at_minimum(base, autoscaler | {"spec": autoscaler["spec"] | (change or {})})


def test_the_doctor_and_an_upgrade_plan_report_it():
    cluster = cluster_of(dump(3), hpa(1), budget("web", WEB, minAvailable=1))
    findings = run_checks(CheckContext(cluster, newest_timestamp(cluster)), []).findings
    assert "budget-blocks-at-minimum" in [each.check for each in findings]
    assert "budget-blocks-at-minimum" in codes(plan_upgrade(cluster, Settings(), [FASTEST]).warnings)
