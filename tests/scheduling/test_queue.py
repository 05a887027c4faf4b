import random

from msgspec.structs import replace

from berth.cluster.assumptions import Assumptions
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import evaluate
from berth.scheduling.queue import SchedulingQueue
from tests.builders import bound, cluster_of, csi_node, node, pod, typed
from tests.properties.observation import versions
from tests.random_cluster import RandomCluster


def room_with(*manifests):
    room = SchedulingQueue("default-scheduler")
    pods = typed(*manifests)
    for found in pods:
        room.notice(None, found)
    return room, pods


def drain(room, now):
    return list(iter(lambda: room.pop(now), None))


def test_only_its_own_pending_pods_come_out_and_the_most_important_first():
    room, _ = room_with(
        pod("low"), pod("high", priority=5), pod("foreign", schedulerName="other"), pod("bound", on="n")
    )
    assert drain(room, 0) == ["default/high", "default/low"]


def test_a_parked_pod_sleeps_through_time_and_through_changes_that_cannot_help():
    room, (waiting,) = room_with(pod("p"))
    room.pop(0)
    room.add_unschedulable(waiting, ["csi-driver-absent"], 0)
    (same,), (other,) = typed(node("n")), typed(pod("other", on="n"))
    room.notice(same, replace(same))
    room.notice(other, None)
    assert (drain(room, 10**6), room.next_due()) == ([], None)
    room.notice(None, *typed(csi_node("n")))
    assert drain(room, 10**6) == ["default/p"]


def test_backoff_doubles_up_to_ten_seconds():
    room, _ = room_with(pod("p"))
    waits, now = [], 0
    for _ in range(7):
        assert drain(room, now) == ["default/p"]
        room.retry("default/p", now)
        assert room.pop(now) is None
        waits.append(room.next_due() - now)
        now = room.next_due()
    assert waits == [0.5, 1, 2, 4, 8, 10, 10]


def test_a_hurried_pod_skips_its_backoff_but_gets_no_second_turn_at_once():
    room, (waiting,) = room_with(pod("p"))
    assert drain(room, 0) == ["default/p"]
    room.activate(waiting.key)
    assert drain(room, 0) == []
    room.add_unschedulable(waiting, ["insufficient-resource"], 0)
    room.activate(waiting.key)
    assert drain(room, 0) == ["default/p"]


def test_no_pod_sleeps_through_a_change_that_lets_it_fit():
    assert sum(map(pods_woken_to_fit, range(6))) > 10


def pods_woken_to_fit(seed):
    cluster, chance = cluster_of(RandomCluster(seed, nodes=4, running=25, pending=25).objects), random.Random(seed)
    assumptions, room, asleep, woken = Assumptions(cluster), SchedulingQueue("default-scheduler"), set(), 0
    assumptions.listeners.append(room.notice)
    for waiting in cluster.pending.values():
        room.notice(None, waiting)
    objects, _ = versions(seed, nodes=4)
    for _ in range(150):
        while key := room.pop(100):
            fit = evaluate(cluster, cluster.get(Pod, key))
            if fit.feasible.any():
                woken += key in asleep
                assumptions.observe(Pod, key, None)
            else:
                room.add_unschedulable(fit.state.pod, fit.codes(), 0)
                asleep.add(key)
        assert [
            waiting.key for waiting in list(cluster.pending.values()) if evaluate(cluster, waiting).feasible.any()
        ] == []
        found = chance.choice(objects)
        assumptions.observe(type(found), found.key, None if chance.random() < 0.3 else found)
    return woken


def test_a_pod_short_of_cpu_is_woken_by_the_driver_that_would_let_it_preempt():
    cluster = cluster_of(
        node("n", cpu=1), pod("low", on="n", cpu=1), bound("disk"), pod("p", claims=["disk"], priority=9)
    )
    room, (waiting,) = SchedulingQueue("default-scheduler"), cluster.pending.values()
    room.notice(None, waiting)
    room.pop(0)
    room.add_unschedulable(waiting, evaluate(cluster, waiting).codes(), 0)
    room.notice(None, *typed(csi_node("n")))
    assert drain(room, 1) == ["default/p"]
