"""A Cluster's state depends only on which objects it has, never on how they got there."""

import random
import tracemalloc

import pytest

from berth.autoscaler.plan import make_plan
from berth.cluster.load import newest_timestamp
from berth.cluster.scheduler_config import Scoring
from berth.cluster.state import Cluster
from berth.kube.objects.kinds import KINDS
from berth.kube.objects.pod import Pod
from berth.scheduling.engine import evaluate
from tests.builders import EBS, cluster_of, node_group, pod, stateful_set, typed
from tests.properties.observation import observe, versions
from tests.random_cluster import RandomCluster


def churn(cluster, objects, probes, chance, steps):
    for _ in range(steps):
        found = chance.choice(objects)
        if chance.random() < 0.25:
            cluster.delete(type(found), found.key)
        else:
            cluster.upsert(found)
        if chance.random() < 0.01:
            observe(cluster, probes)  # fills the caches, which must then keep up


@pytest.mark.parametrize("seed", range(25))
def test_any_upserts_and_deletes_give_the_state_of_a_fresh_load(seed):
    objects, probes = versions(seed)
    churned, chance = Cluster(), random.Random(seed)
    for _ in range(4):
        churn(churned, objects, probes, chance, 250)
        fresh = Cluster()
        for kind in KINDS:
            for found in churned.in_order(kind):
                fresh.upsert(found)
        assert observe(churned, probes) == observe(fresh, probes)


@pytest.mark.parametrize("seed", range(20))
def test_adding_a_kind_together_is_as_upserting_each(seed):
    objects, probes = versions(seed)
    together, singly = Cluster(), Cluster()
    for kind in random.Random(seed).sample(list(KINDS), len(KINDS)):
        by_key = {found.key: found for found in objects if type(found) is kind}
        together.add_all(kind, by_key)
        for found in by_key.values():
            singly.upsert(found)
        if seed % 2:
            assert observe(together, probes) == observe(singly, probes)  # fills the caches, which must then keep up
    assert observe(together, probes) == observe(singly, probes)
    for name, info in singly.nodes.infos.items():
        other = together.nodes.infos[name]
        assert (other.shapes, other.scored_cpu, other.scored_memory) == (
            info.shapes,
            info.scored_cpu,
            info.scored_memory,
        )
    for cluster in (together, singly):
        churn(cluster, objects, probes, random.Random(seed), 100)
    assert observe(together, probes) == observe(singly, probes)


def test_adding_pods_needs_little_spare_memory_when_replicas_are_not_side_by_side():
    pods = typed(*(pod(f"p{number}", on=f"n{number % 50}", cpu=f"{number % 7 + 1}m") for number in range(3000)))
    cluster, by_key = Cluster(), {found.key: found for found in pods}
    tracemalloc.start()
    cluster.add_all(Pod, by_key)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (peak - kept) / len(by_key) < 200


@pytest.mark.parametrize("seed", range(25))
def test_nested_what_ifs_undone_leave_the_state_as_it_was(seed):
    objects, probes = versions(seed)
    cluster, chance = Cluster(), random.Random(seed)
    churn(cluster, objects, probes, chance, 400)
    before = observe(cluster, probes)
    with cluster.what_if():
        churn(cluster, objects, probes, chance, 100)
        between = observe(cluster, probes)
        with cluster.what_if():
            churn(cluster, objects, probes, chance, 100)
        assert observe(cluster, probes) == between != before
        with cluster.what_if() as inner:
            churn(cluster, objects, probes, chance, 100)
            inner.keep()
    assert observe(cluster, probes) == before


@pytest.mark.parametrize("seed", range(10))
def test_a_whole_plan_in_a_what_if_is_undone_and_gives_the_same_answer_again(seed):
    template = {"allocatable": {"cpu": 8, "memory": "32Gi"}, "csiDrivers": [{"name": EBS, "attachLimit": 3}]}
    objects = RandomCluster(seed, pending=40, priorities=(0, 5)).objects
    cluster = cluster_of(objects, node_group("spare", template), stateful_set("big", 20, cpu=7))
    probes = list(cluster.pending.values())[:15]
    before, plans = observe(cluster, probes), []
    for _ in range(2):
        with cluster.what_if():
            plans.append(make_plan(cluster, newest_timestamp(cluster)))
    assert plans[0].scale_up
    assert plans[0] == plans[1]
    assert observe(cluster, probes) == before


@pytest.mark.parametrize("seed", range(10))
def test_deleting_everything_leaves_no_index_entry_behind(seed):
    objects, probes = versions(seed)
    cluster = Cluster()
    churn(cluster, objects, probes, random.Random(seed), 600)
    for found in objects:
        cluster.delete(type(found), found.key)
    occupancy, slots = cluster.occupancy, cluster.slots
    indexes = [cluster.nodes.infos, cluster.nodes.images, cluster.pending, cluster.nominees, cluster.volumes.available]
    indexes += [occupancy.ports, occupancy.disks, occupancy.priorities, slots.mounted, slots.attached]
    assert [dict(index) for index in indexes] == [{}] * len(indexes)


@pytest.mark.parametrize("scoring", Scoring)
@pytest.mark.parametrize("seed", range(5))
def test_the_ranking_is_the_sum_of_the_scores_that_explain_shows(seed, scoring):
    cluster = cluster_of(RandomCluster(seed, pending=40).objects)
    fits = [fit for pod in cluster.pending.values() if (fit := evaluate(cluster, pod)).feasible.any()]
    assert fits
    for fit in fits:
        difference = sum(fit.plugin_scores(scoring).values()) - fit.ranking(scoring)
        assert len(set(difference[fit.feasible])) == 1
