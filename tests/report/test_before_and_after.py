import yaml

from berth.autoscaler.plan import make_plan
from berth.autoscaler.usage import node_changes, usage_by_node
from berth.cluster.load import newest_timestamp
from berth.report.html.gauges import node_gauges, totals
from tests.builders import EBS, EXAMPLES, bound, cluster_of, csi_node, node, node_group, owner, pod, workload


def changes(*manifests, **options):
    cluster = cluster_of(*manifests)
    before = usage_by_node(cluster)
    plan = make_plan(cluster, newest_timestamp(cluster), **options)
    return {change.name: change for change in node_changes(before, cluster, plan)}


def shown(change):
    return [change.fate, *(gauge.text for gauges in node_gauges(change) for gauge in gauges)]


def test_a_placed_pod_adds_to_its_node_alone():
    running = pod("old", "a", cpu=2, memory="4Gi")
    new = pod("new", cpu="1500m", memory="512Mi", claims=["c"])
    found = changes(node("a"), csi_node("a"), node("b", 1), running, new, bound("c"))
    assert shown(found["a"]) == ["changed", "2 → 3.5 of 8", "4 → 4.5 of 32", "1 → 2 of 110", "0 → 1 of 25"]
    assert node_gauges(found["a"])[0][0].bar == "bar from25 to44"
    assert shown(found["b"]) == ["unchanged", "0 of 1", "0 of 32", "0 of 110"]


def test_a_victim_gives_its_room_back():
    found = changes(node("a"), pod("low", "a", cpu=7), pod("high", cpu=2, priority=9))
    assert shown(found["a"])[:2] == ["changed", "7 → 2 of 8"]
    assert node_gauges(found["a"])[0][0].bar == "bar from25 to88 down"


def test_an_added_node_counts_its_daemons():
    group = node_group("g", {"allocatable": {"cpu": 4, "memory": "8Gi", "pods": 10}})
    (added,) = changes(group, workload("DaemonSet", "agent"), pod("p", cpu=1)).values()
    assert added.before is None
    assert shown(added) == ["added", "0 → 1.1 of 4", "0 → 0.25 of 8", "0 → 2 of 10"]


def test_a_booting_node_holds_the_pods_that_wait_for_it():
    files = sorted((EXAMPLES / "attach-limits").iterdir())
    booting = changes([list(yaml.safe_load_all(file.read_text())) for file in files])["node-b"]
    assert (booting.fate, booting.before.slots, booting.after.slots) == ("booting", {}, {EBS: (25, 25)})


def test_a_removed_node_hands_over_its_pods_and_disks():
    moving = pod("p", "a", meta=owner("ReplicaSet", "web"), cpu=2, memory="1Gi", claims=["c"])
    nodes = [node("a", labels={"pool": "g"}), csi_node("a"), node("b"), csi_node("b")]
    found = changes(node_group("g"), nodes, moving, bound("c"), shrink_below=1)
    assert shown(found["a"]) == ["removed", "2 → 0 of 8", "1 → 0 of 32", "1 → 0 of 110", "1 → 0 of 25"]
    assert shown(found["b"]) == ["changed", "0 → 2 of 8", "0 → 1 of 32", "0 → 1 of 110", "0 → 1 of 25"]
    cpu = totals(list(found.values()))[0]
    assert (cpu.before, cpu.after) == ("12%: 2 of 16 cores", "25%: 2 of 8 cores")
    assert cpu.bins[:3] == [(1, 0), (0, 0), (1, 1)]


def test_an_unknown_limit_is_not_shown_as_no_limit():
    disks = [[pod(name, name, claims=[name]), node(name), bound(name)] for name in ("silent", "boundless", "over")]
    found = changes(disks, csi_node("boundless", None), csi_node("over", 0))
    assert [shown(found[name])[-1] for name in ("silent", "boundless")] == ["1, limit unknown", "1, no limit"]
    assert node_gauges(found["over"])[-1][0].bar.endswith("over")
