"""Berth's scheduler, as a kubectl user sees it. Each test has its own nodes."""

import json
from functools import partial

import pytest

from tests import builders as make
from tests.api import RefusedError, eventually, scheduled_condition
from tests.live.stage import csi_node


@pytest.fixture(scope="module")
def live(shared_stage):
    classes = [make.storage_class(), make.storage_class("static", "kubernetes.io/no-provisioner")]
    shared_stage.up(classes, make.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100), scheduler=False)
    shared_stage.scheduler = shared_stage.run("scheduler", kubeconfig=shared_stage.account_for("scheduler")).leading()
    return shared_stage


def pod(name, pool, **fields):
    return make.pod(name, schedulerName="berth", nodeSelector={"pool": pool}, **fields)


def node(name, pool=None, **fields):
    return make.node(name, labels={"pool": pool or name}, **fields)


def node_of(live, name):
    return eventually(lambda: live.api.get("Pod", name)["spec"].get("nodeName", ""))


def waits(live, name, text):
    return eventually(lambda: text in scheduled_condition(live.api.get("Pod", name)).get("message", ""))


def events_of(live, name, reason):
    return eventually(lambda: [found for found in live.events(reason) if found["involvedObject"]["name"] == name])


def test_a_waiting_pod_says_why_and_is_woken_by_a_node_that_fits(live):
    live.api.create(node("small", "wake", cpu=1), pod("big", "wake", cpu=2), make.pod("not-ours"))
    waits(live, "big", "1 Insufficient cpu")
    condition = scheduled_condition(live.api.get("Pod", "big"))
    assert (condition["status"], condition["reason"]) == ("False", "Unschedulable")
    assert events_of(live, "big", "FailedScheduling")[0]["type"] == "Warning"
    live.api.create(node("large", "wake"))
    assert node_of(live, "big") == "large"
    assert events_of(live, "big", "Scheduled")[0]["message"] == "Successfully assigned default/big to large"
    assert "conditions" not in live.api.get("Pod", "not-ours")["status"]


def test_a_gated_pod_is_left_alone_until_its_gate_is_removed(live):
    live.api.create(
        node("gated"), pod("held", "gated", schedulingGates=[{"name": "example.com/wait"}]), pod("free", "gated")
    )
    assert node_of(live, "free") == "gated"
    assert scheduled_condition(live.api.get("Pod", "held"))["reason"] == "SchedulingGated"
    live.api.patch("Pod", "held", {"spec": {"schedulingGates": None}})
    assert node_of(live, "held") == "gated"


def test_a_claim_is_bound_to_the_smallest_free_volume_before_its_pod(live):
    local = {
        "driver": None,
        "local": {"path": "/mnt"},
        "nodeAffinity": {"required": make.in_values(make.HOSTNAME, "disks")},
    }
    volumes = [make.volume(f"disk-{size}", "static", f"{size}Gi", **local) for size in (1, 5, 9)]
    live.api.create(node("bare", "static"), node("disks", "static"), volumes)
    eventually(lambda: [each["status"]["phase"] for each in live.api.list("PersistentVolume")] == ["Available"] * 3)
    eventually(lambda: "disks" not in live.taints())
    live.api.create(make.claim("local", "static", "2Gi"), pod("local", "static", claims=["local"]))
    assert node_of(live, "local") == "disks"
    assert live.api.get("PersistentVolumeClaim", "local")["spec"]["volumeName"] == "disk-5"


def test_a_provisioner_that_gives_up_on_a_node_makes_the_pod_try_again(live):
    # With no provisioner to serve it, the claim stays as the scheduler left it.
    live.plane.processes.running("simulator").suspend()
    try:
        first = [node("slow", "retry"), make.csi_node("slow", 1)]
        live.api.create(first, make.claim("retried"), pod("retried", "retry", claims=["retried"]))
        live.api.patch("Node", "slow", {"spec": {"taints": None}})
        key = "volume.kubernetes.io/selected-node"
        eventually(
            lambda: (
                live.api.get("PersistentVolumeClaim", "retried")["metadata"].get("annotations", {}).get(key) == "slow"
            )
        )
        live.api.create(make.claim("second"), pod("second", "retry", claims=["second"]))
        waits(live, "second", "exceed max volume count")  # the slot is held while the volume is made
        live.api.patch("PersistentVolumeClaim", "retried", {"metadata": {"annotations": {key: None}}})
        eventually(
            lambda: any(
                "provisioning failed" in found["message"] for found in events_of(live, "retried", "FailedScheduling")
            )
        )
    finally:
        live.plane.processes.running("simulator").resume()
    live.api.create(csi_node("quick", 5, labels={"pool": "retry"}))
    assert {node_of(live, "retried"), node_of(live, "second")} <= {"slow", "quick"}
    assert live.bound_per_node()["slow"] <= 1  # both may go to the new node, if it comes before the retry


def test_preemption_nominates_spares_the_budget_and_reserves_the_freed_cpu(live):
    lingering = {"finalizers": ["example.com/slow-to-stop"]}
    live.api.create(
        [node(name, "preempt", cpu=1) for name in ("guarded", "open")],
        make.pod("protected", on="guarded", cpu=1, labels={"app": "protected"}),
        make.pod("victim", on="open", cpu=1, meta=lingering),
        make.budget("protected", {"app": "protected"}, minAvailable=1),
    )
    eventually(lambda: live.api.get("PodDisruptionBudget", "protected")["status"]["currentHealthy"] == 1)
    eventually(lambda: live.taints() == {})
    live.api.create(pod("urgent", "preempt", cpu=1, priorityClassName="high"))
    eventually(lambda: live.api.get("Pod", "urgent")["status"].get("nominatedNodeName") == "open")
    assert events_of(live, "victim", "Preempted")
    victim = live.api.get("Pod", "victim")
    assert "PreemptionByScheduler" in [found.get("reason") for found in victim["status"]["conditions"]]
    live.api.create(pod("opportunist", "preempt", cpu=1))
    waits(live, "opportunist", "Insufficient cpu")
    live.api.patch("Pod", "victim", {"metadata": {"finalizers": None}})
    assert node_of(live, "urgent") == "open"
    assert "nodeName" not in live.api.get("Pod", "opportunist")["spec"]
    assert "deletionTimestamp" not in live.api.get("Pod", "protected")["metadata"]


def forbid(live, name, operation, resource, expression, dry_run):
    """Creates a ValidatingAdmissionPolicy, and waits until it denies `dry_run`."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}
    refusal = {"expression": expression, "message": "not this pod"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]}
    binding = {"policyName": name, "validationActions": ["Deny"]}
    version = "admissionregistration.k8s.io/v1"
    live.api.create(
        make.manifest(version, "ValidatingAdmissionPolicy", name, spec=policy),
        make.manifest(version, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    )

    def policy_in_force():
        try:
            dry_run()
        except RefusedError as error:
            return "not this pod" in str(error)
        return False

    eventually(policy_in_force)


def test_a_victim_that_a_policy_protects_is_preempted_once_it_no_longer_does(live):
    live.api.create(node("policed", cpu=1), make.pod("kept", on="policed", cpu=1, labels={"keep": "yes"}))
    dry_run = partial(live.api.call, "DELETE", "/api/v1/namespaces/default/pods/kept?dryRun=All")
    forbid(live, "keep", "DELETE", "pods", "!oldObject.metadata.?labels.keep.hasValue()", dry_run)
    eventually(lambda: live.taints() == {})
    live.api.create(pod("insistent", "policed", cpu=1, priorityClassName="high"))
    eventually(lambda: any(found["count"] > 1 for found in events_of(live, "insistent", "FailedScheduling")))
    live.api.patch("Pod", "kept", {"metadata": {"labels": None}})
    assert events_of(live, "kept", "Preempted")


def test_a_node_with_a_protected_pod_loses_no_victim_and_another_node_is_chosen(live):
    live.api.create(
        [node(name, "choice", cpu=2) for name in ("choice-1", "choice-2")],
        make.manifest("scheduling.k8s.io/v1", "PriorityClass", "middle", value=50),
        make.pod("bystander", on="choice-1", cpu=1),
        make.pod("pinned", on="choice-1", cpu=1, labels={"pin": "yes"}),
    )
    dry_run = partial(live.api.call, "DELETE", "/api/v1/namespaces/default/pods/pinned?dryRun=All")
    forbid(live, "pin", "DELETE", "pods", "!oldObject.metadata.?labels.pin.hasValue()", dry_run)
    live.api.create([make.pod(f"dearer-{n}", on="choice-2", cpu=1, priorityClassName="middle") for n in "12"])
    eventually(lambda: live.taints() == {})
    live.api.create(pod("choosy", "choice", cpu=2, priorityClassName="high"))
    assert node_of(live, "choosy") == "choice-2"
    assert events_of(live, "dearer-2", "Preempted")  # so its dry run deleted nothing
    assert "deletionTimestamp" not in live.api.get("Pod", "bystander")["metadata"]


def test_a_node_with_a_pod_that_may_not_be_marked_loses_no_victim(live):
    live.api.create(
        [node(name, "marks", cpu=3) for name in ("marks-1", "marks-2")],
        make.manifest("scheduling.k8s.io/v1", "PriorityClass", "modest", value=40),
        [make.pod(name, on="marks-1", cpu=1) for name in ("onlooker", "unmarkable", "witness")],
    )
    path = "/api/v1/namespaces/default/pods/unmarkable"

    def dry_run():
        current = live.api.get("Pod", "unmarkable")
        del current["metadata"]["resourceVersion"]
        live.api.call("PUT", f"{path}/status?dryRun=All", current)

    forbid(live, "no-mark", "UPDATE", "pods/status", "object.metadata.name != 'unmarkable'", dry_run)
    live.api.create(make.pod("dearest", on="marks-2", cpu=3, priorityClassName="modest"))
    eventually(lambda: live.taints() == {})
    live.api.create(pod("careful", "marks", cpu=3, priorityClassName="high"))
    assert node_of(live, "careful") == "marks-2"
    for name in ("onlooker", "witness"):
        found = live.api.get("Pod", name)
        assert "deletionTimestamp" not in found["metadata"]
        assert "DisruptionTarget" not in str(found["status"])  # so a dry run marks nothing


def test_a_refused_binding_gives_its_cpu_back(live):
    live.api.create(pod("banned", "undo", cpu=1))
    dry_run = partial(live.bind, "banned", "single", "?dryRun=All")
    forbid(live, "ban", "CREATE", "pods/binding", "object.metadata.name != 'banned'", dry_run)
    live.api.create(node("single", "undo", cpu=1))
    waits(live, "banned", "not this pod")
    assert scheduled_condition(live.api.get("Pod", "banned"))["reason"] == "SchedulerError"
    live.api.create(pod("next", "undo", cpu=1))
    assert node_of(live, "next") == "single"


def test_a_second_replica_stands_by_and_takes_over_after_a_clean_stop(live):
    first, live.scheduler = live.scheduler, live.run("scheduler")
    eventually(lambda: live.scheduler.fetch("/readyz") == "ok\n")
    live.api.create(node("handover"), pod("before", "handover"))
    assert node_of(live, "before") == "handover"
    assert (live.scheduler.metric("berth_leader"), live.scheduler.metric("berth_scheduler_attempts_total")) == (0, 0)
    assert first.stop() == 0
    assert [json.loads(line) for line in first.log.read_text().splitlines()][-1]["event"] == "stopped"
    live.api.create(pod("after", "handover"))
    assert node_of(live, "after") == "handover"
    assert live.api.get("Lease", "berth-scheduler")["spec"]["leaseTransitions"] == 1


def test_a_missing_right_stops_it_at_once_and_is_named(live):
    result = live.berth("run", "--controllers", "scheduler", kubeconfig=live.account("nobody", []))
    assert result.returncode == 3
    assert "The scheduler cannot read namespaces" in result.stderr
