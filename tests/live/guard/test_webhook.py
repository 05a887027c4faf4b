"""The guard's webhook under a real API server. The tests play the scheduler, and each has its own nodes."""

import json
import ssl
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth.sandbox.certificates import write_certificate
from tests import builders as make
from tests.api import HANG_SECONDS, Api, RefusedError, eventually
from tests.live.stage import csi_node

NO_DRIVER = f"do not list CSI driver {make.EBS}"


@pytest.fixture(scope="module")
def live(shared_stage):
    shared_stage.up(make.storage_class(), csi_node("vacant", 1), scheduler=False)
    shared_stage.leader = shared_stage.guard("--escalate-after", "1h").leading()
    shared_stage.install_webhook(shared_stage.leader)
    return shared_stage


def pods_with_disks(live, prefix, count, **volume_fields):
    """Creates pending pods with one bound volume each. Returns their names once the guard's cache has them all."""
    names = [f"{prefix}-{number}" for number in range(count)]
    for name in names:
        disk = [make.volume(name, **volume_fields), make.claim(name, volumeName=name)]
        live.api.create(disk, make.pod(name, claims=[name]))
    eventually(lambda: all(found["status"]["phase"] == "Bound" for found in live.api.list("PersistentVolumeClaim")))
    for name in names:
        eventually(lambda name=name: live.bind(name, "vacant", "?dryRun=All"))
    return names


def add_node(live, name, limit):
    live.api.create(csi_node(name, limit))
    eventually(lambda: live.api.get("CSINode", name)["spec"]["drivers"] and name not in live.taints())
    probe = pods_with_disks(live, f"{name}-probe", 1)[0]
    eventually(lambda: live.bind(probe, name, "?dryRun=All"))  # the guard has seen it all too


def post(guard, body):
    context = ssl.create_default_context(cafile=guard.log.parent / "webhook.crt")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    with opener.open(
        f"https://127.0.0.1:{guard.webhook_port}/validate-binding", body, timeout=HANG_SECONDS
    ) as response:
        return json.load(response)["response"]


def review(guard, pod, node, **fields):
    binding = {"metadata": {"name": pod}, "target": {"name": node}}
    request = {"uid": "7", "namespace": "default", "object": binding} | fields
    return post(guard, json.dumps({"request": request}).encode())


def test_bindings_sent_at_once_get_exactly_the_slots_and_the_taint_goes_with_the_refused_pods(live):
    add_node(live, "contested", 3)
    names = pods_with_disks(live, "racer", 12)

    def bind(name):
        body = {"metadata": {"name": name}, "target": {"name": "contested"}}
        try:
            Api(live.plane).call("POST", f"/api/v1/namespaces/default/pods/{name}/binding", body)
        except RefusedError as error:
            assert "exceed max volume count" in str(error)
            return name
        return None

    with ThreadPoolExecutor(12) as pool:
        refused = list(filter(None, pool.map(bind, names)))
    assert len(refused) == 9
    eventually(lambda: live.taints().get("contested") == ["PreferNoSchedule"])
    for name in refused:
        live.api.delete("Pod", name)
    eventually(lambda: "contested" not in live.taints())


def test_a_dry_run_gets_the_real_answer_and_changes_nothing(live):
    add_node(live, "rehearsal", 1)
    first, second = pods_with_disks(live, "dry", 2)
    for name in (first, second, first):
        eventually(lambda name=name: live.bind(name, "rehearsal", "?dryRun=All"))
    reviewed = live.leader.metric("berth_guard_bindings_total")
    live.bind(second, "rehearsal")
    with pytest.raises(RefusedError, match="exceed max volume count"):
        live.bind(first, "rehearsal", "?dryRun=All")
    eventually(lambda: live.api.get("Pod", second)["status"]["phase"] == "Running")
    assert "rehearsal" not in live.taints()
    assert live.leader.metric("berth_guard_bindings_total") == reviewed + 1


def test_an_allowed_binding_that_has_not_landed_keeps_its_slot_and_its_pod(live):
    for name in ("held", "other"):
        add_node(live, name, 1)
    first, second = pods_with_disks(live, "in-flight", 2)
    assert eventually(lambda: review(live.leader, first, "held")["allowed"])
    assert "may still go through" in review(live.leader, first, "other")["status"]["message"]
    assert "exceed max volume count" in review(live.leader, second, "held")["status"]["message"]
    for name in (first, second):
        live.api.delete("Pod", name)
    eventually(lambda: live.leader.metric("berth_guard_reservations") == 0)


def test_only_pods_with_csi_volumes_are_ever_refused_even_by_a_replica_that_stands_by(live):
    add_node(live, "roomy", 5)
    live.api.create(make.node("silent"), make.pod("plain"))
    (local,), (disk,) = (
        pods_with_disks(live, "local", 1, driver=None, hostPath={"path": "/x"}),
        pods_with_disks(live, "csi", 1),
    )
    standby = live.guard()
    eventually(lambda: standby.fetch("/readyz") == "ok\n")
    assert [review(standby, pod, "roomy")["allowed"] for pod in ("plain", local, disk)] == [True, True, False]
    assert standby.stop() == 0
    live.bind("plain", "silent")
    live.bind(local, "silent")
    eventually(lambda: NO_DRIVER in review(live.leader, disk, "silent", dryRun=True)["status"]["message"])
    with pytest.raises(RefusedError, match=NO_DRIVER):
        live.bind(disk, "silent")
    live.bind(disk, "roomy")


@pytest.mark.parametrize("body", [b"", b"[]", b'{"request": {"uid": "1"}}', b"[" * 100_000])
def test_what_is_not_a_review_gets_a_400(live, body):
    with pytest.raises(urllib.error.HTTPError, match="400"):
        post(live.leader, body)


def test_audit_mode_reports_and_lets_through(live):
    live.api.create(make.node("audited"))
    (disk,) = pods_with_disks(live, "audited", 1)
    auditor = live.guard("--guard-mode", "audit", "--no-leader-elect").leading()
    answer = review(auditor, disk, "audited")
    assert answer["allowed"]
    assert answer["warnings"] == [f"node audited: node(s) {NO_DRIVER}"]
    assert eventually(lambda: live.events("UnsafeBinding"))[0]["involvedObject"]["name"] == disk
    assert auditor.stop() == 0


def test_a_clean_stop_takes_the_taints_away_and_both_controllers_can_share_one_command(live):
    live.api.create(make.node("unreported"))
    (disk,) = pods_with_disks(live, "refused", 1)
    eventually(
        lambda: (
            not review(live.leader, disk, "unreported")["allowed"]
            and live.taints().get("unreported") == ["PreferNoSchedule"]
        )
    )
    assert live.leader.stop() == 0
    assert live.taints() == {}

    both = live.leader = live.guard(port=live.leader.webhook_port, controllers="scheduler,guard").leading(2)
    eventually(lambda: both.fetch("/readyz") == "ok\n")
    add_node(live, "together", 1)
    live.api.create(
        make.claim("own"),
        make.pod("own", claims=["own"], schedulerName="berth", nodeSelector={make.HOSTNAME: "together"}),
    )
    eventually(lambda: both.metric("berth_scheduler_attempts_total", "scheduled") == 1)
    eventually(lambda: both.metric("berth_guard_bindings_total", "allowed") == 1)


def test_a_renewed_certificate_is_served_without_a_restart(live):
    live.api.create(make.pod("renewed"))
    write_certificate(live.folder / "webhook.crt", live.folder / "webhook.key")
    assert eventually(lambda: review(live.leader, "renewed", "any"))["allowed"]
    assert live.leader.stop() == 0
