"""Operators' workloads on a live cluster. The sandbox serves their kinds, and runs none of their controllers."""

import json

import pytest

from berth.cluster.pdb_status import pods_under, status_from_spec
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.policy import PodDisruptionBudget
from tests import builders as make
from tests.api import eventually
from tests.cluster.workload_builders import STORED, VERSIONS, custom, running, scaled_object


@pytest.fixture(scope="module")
def live(shared_stage):
    shared_stage.up(
        make.node("n"),
        custom("CloneSet", replicas=3, meta=STORED),
        running(2, "CloneSet", "web", VERSIONS["CloneSet"], {}),
        make.budget("web", {"app": "web"}, maxUnavailable=1),
        custom("Rollout", "cart", replicas=2, strategy={"token": "s3cret"}),
        scaled_object(triggers=[{"url": "s3cret"}]),
        scheduler=False,
    )
    return shared_stage


def test_a_plan_adds_their_missing_pods(live):
    plan = json.loads(live.berth("plan", "-o", "json").stdout)
    owners = sorted(each["owner"] for each in plan["placements"])
    assert (owners, plan["warnings"]) == (["CloneSet/default/web", *["Rollout/default/cart"] * 2], [])


def test_a_snapshot_gives_the_budget_that_the_disruption_controller_does(live):
    expected = eventually(lambda: live.api.get("PodDisruptionBudget", "web")["status"]["expectedPods"])
    snapshot = live.berth("snapshot").stdout
    cluster = make.cluster_of(json.loads(snapshot)["items"])
    budget = cluster.get(PodDisruptionBudget, "default/web")
    assert status_from_spec(cluster, budget, pods_under(cluster, budget)).expected == expected == 3
    assert ("ScaledObject" in snapshot, "s3cret" in snapshot) == (True, False)


def test_a_role_that_may_not_list_them_gets_a_warning_for_each_that_is_served(live):
    resources = [spec.resource for spec in REGISTRY if not spec.any_version]
    account = live.account("older", [{"apiGroups": ["*"], "verbs": ["list"], "resources": resources}])
    result = live.berth("plan", "-o", "json", kubeconfig=account)
    named = {each["object"] for each in json.loads(result.stdout)["warnings"] if each["code"] == "kind-forbidden"}
    assert (result.returncode, named) == (0, {"CloneSet", "HorizontalPodAutoscaler", "Rollout", "ScaledObject"})
