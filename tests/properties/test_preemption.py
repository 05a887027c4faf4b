"""Bounds on harm spare most nodes the search for victims, and never change the choice."""

import random

import pytest
from msgspec.structs import replace

from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.scheduling import preemption
from berth.scheduling.engine import evaluate
from berth.scheduling.harm import HarmBounds, harm
from berth.scheduling.nominees import nominees_ahead, nominees_by_node
from berth.scheduling.preemption import Preemptor, awaits_victims
from berth.scheduling.victims import VictimSearch
from tests import builders as make
from tests.random_cluster import RandomCluster

ENOUGH = 4
PRIORITIES = (-5, 0, 0, 0, 3, 10)


def full_cluster(seed):
    chance, objects = random.Random(seed), []

    def requests():
        return {"containers": [make.container(cpu=chance.choice([1, 1, 2, 3]), memory=f"{chance.randint(1, 3)}Gi")]}

    for node in range(12):
        objects.append(make.node(f"n{node}", chance.choice([4, 6, 8]), memory="10Gi"))
        for number in range(chance.randint(2, 5)):
            status = {"startTime": f"2026-01-0{chance.randint(1, 9)}T00:00:00Z"} if chance.random() < 0.9 else {}
            spec = {"on": f"n{node}", "labels": {"app": chance.choice("abc")}, "priority": chance.choice(PRIORITIES)}
            objects.append(make.pod(f"run-{node}-{number}", status=status, **spec, **requests()))
    for app in chance.sample("abc", chance.randint(0, 3)):
        objects.append(make.budget(app, {"app": app}, {"disruptionsAllowed": chance.randint(0, 2)}, minAvailable=1))
    for number in range(12):
        spec = requests() if chance.random() < 0.5 else {"cpu": chance.randint(3, 7)}
        objects.append(make.pod(f"new-{number}", priority=chance.choice([1, 5, 20]), **spec))
    return objects


def cluster_with_every_rule(seed):
    return RandomCluster(seed, running=50, pending=12, priorities=PRIORITIES).objects


def searching_every_node(preemptor, fit):
    if not preemptor._may_preempt(fit) or awaits_victims(fit):
        return None
    rows, other_reasons = preemption._candidate_rows(fit)
    search, found = VictimSearch(fit, preemptor._violating_pdbs, preemptor._spared), []
    for row in rows:
        is_enough = len(found) >= ENOUGH
        if is_enough and not all(each.pdb_violations for each in found):
            break
        if is_enough and not preemptor._may_respect_pdbs(fit.state)[row]:
            continue
        found += filter(None, [search.on(fit.state.nodes.at(row), not other_reasons[row])])
    return min(found, key=harm, default=None)


def preempt_in_turn(cluster, chance):
    """Yields each pending pod's fit. Then it nominates the pod or binds it, so that the caches must keep up."""
    preemptor = Preemptor(cluster)
    for pod in list(cluster.pending.values()):
        yield preemptor, evaluate(cluster, pod)
        if eviction := preemptor.find(evaluate(cluster, pod)):
            preemptor.charge_pdbs(eviction.victims)
            is_bound = chance.random() < 0.5
            for victim in eviction.victims if is_bound else ():
                cluster.delete(Pod, victim.key)
            cluster.upsert(replace(pod, **{"node_name" if is_bound else "nominated_node": eviction.node}))
        preemptor.forget_failures()


@pytest.mark.parametrize(("objects", "seeds"), [(full_cluster, 30), (cluster_with_every_rule, 10)])
def test_the_choice_is_that_of_searching_every_node(objects, seeds, monkeypatch):
    monkeypatch.setattr(preemption, "_ENOUGH_CANDIDATES", ENOUGH)
    evictions = 0
    for seed in range(seeds):
        for preemptor, fit in preempt_in_turn(make.cluster_of(*objects(seed)), random.Random(seed)):
            expected = searching_every_node(preemptor, fit)
            assert preemptor.find(fit) == expected, seed
            evictions += expected is not None
    assert evictions > seeds


def test_spared_pods_are_never_chosen_and_hide_no_other_choice(monkeypatch):
    monkeypatch.setattr(preemption, "_ENOUGH_CANDIDATES", ENOUGH)
    changed = 0
    for seed in range(15):
        cluster = make.cluster_of(*full_cluster(seed))
        running = [pod for pod in cluster.in_order(Pod) if pod.node_name]
        spared = random.Random(seed).sample(running, len(running) // 2)
        for pod in list(cluster.pending.values()):
            preemptor, fit = Preemptor(cluster, spared=spared), evaluate(cluster, pod)
            found = preemptor.find(fit)
            assert found == searching_every_node(preemptor, fit), seed
            assert not (found and any(victim in spared for victim in found.victims)), seed
            changed += found not in (None, Preemptor(cluster).find(fit))
    assert changed > 15


def test_a_pod_fits_exactly_where_it_leaves_room_for_the_nominees_ahead():
    for seed in range(15):
        cluster, chance = make.cluster_of(*full_cluster(seed)), random.Random(seed)
        for found in chance.sample(cluster.in_order(Pod), 20):
            cluster.delete(Pod, found.key)
        for _ in range(30):
            moved = chance.choice(list(cluster.pending.values()))
            cluster.upsert(replace(moved, nominated_node=chance.choice(["", "gone", "n0", "n1", "n2", "n3"])))
            pod = chance.choice(list(cluster.pending.values()))
            name = chance.choice(["n0", "n1", "gone"])
            if chance.random() < 0.2:
                cluster.delete(Node, name)
            elif chance.random() < 0.2:
                cluster.upsert(*make.typed(make.node(name, 4)))
            fit = evaluate(cluster, pod)
            ahead = {name: nominees_ahead(cluster, pod, name) for name in cluster.nodes.infos}
            assert nominees_by_node(fit.state) == {name: pods for name, pods in ahead.items() if pods}, seed
            for info in cluster.nodes.infos.values():
                pods = [pod, *ahead[info.name]]
                asked = {name: sum(each.shape.requests[name] for each in pods) for name in pod.shape.requests}
                assert fit.feasible[info.row] == all(info.free(name) >= amount for name, amount in asked.items()), seed


def test_victims_that_are_leaving_count_as_if_they_had_been_charged():
    for seed in range(15):
        cluster = make.cluster_of(*full_cluster(seed))
        leaving = random.Random(seed).sample([pod for pod in cluster.in_order(Pod) if pod.node_name], 3)
        charged, told = Preemptor(cluster), Preemptor(cluster, {"default": {pod.key: pod for pod in leaving}})
        charged.charge_pdbs(leaving)
        for pod in list(cluster.pending.values()):
            assert told.find(evaluate(cluster, pod)) == charged.find(evaluate(cluster, pod)), seed


def test_a_bound_is_at_most_the_harm_and_exists_exactly_where_there_are_victims():
    for seed in range(20):
        cluster = make.cluster_of(*full_cluster(seed))
        for preemptor, fit in preempt_in_turn(cluster, random.Random(seed)):
            bounds, search = HarmBounds(fit.state), VictimSearch(fit, preemptor._violating_pdbs)
            for info in cluster.nodes.infos.values():
                bound, eviction = bounds.on(info), search.on(info, short_of_resources_only=True)
                assert bound <= harm(eviction) if eviction else bound is None, seed
