"""What is remembered for replicas is what each pod would be given by itself, through any series of changes."""

import random
from dataclasses import fields

import pytest
from msgspec.structs import replace

from berth.cluster.index.selector_index import SelectorIndex
from berth.cluster.operators.operator import Operator, OperatorTable
from berth.disruption.drain_facts import facts_of
from berth.kube.objects.pod import DAEMONSET_POD, MIRROR, Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.workloads import WORKLOAD_KINDS
from berth.kube.selectors import equal_to, matches
from berth.kube.well_known import DO_NOT_DISRUPT
from tests import builders as make
from tests.upgrade.scenes import app


def values(facts):
    return [getattr(facts, each.name) for each in fields(facts) if each.name != "sample"]


def worked_out_afresh(cluster, pod):
    remembered, cluster.known_of_replicas = cluster.known_of_replicas, {}
    facts, cluster.known_of_replicas = facts_of(cluster, pod), remembered
    return values(facts)


def change_something(cluster, chance, removed):
    pod, kind = chance.choice(cluster.in_order(Pod)), chance.choice([PodDisruptionBudget, *WORKLOAD_KINDS])
    match chance.randrange(6):
        case 0:
            cluster.upsert(pod.annotated(chance.choice([MIRROR, DAEMONSET_POD, DO_NOT_DISRUPT, "ip"]), "true"))
        case 1:
            cluster.upsert(replace(pod, metadata=replace(pod.metadata, labels={"app": f"a{chance.randrange(4)}"})))
        case 2:
            owners = chance.choice([(), chance.choice(cluster.in_order(Pod)).metadata.owner_references])
            cluster.upsert(replace(pod, metadata=replace(pod.metadata, owner_references=owners)))
        case 3:
            cluster.operators = OperatorTable(
                [Operator(name="x", pods=f"app=a{chance.randrange(4)}", bound_to_node=True)]
            )
        case 4 if removed:
            cluster.upsert(removed.pop())
        case _:
            for found in cluster.in_order(kind)[:1]:
                removed.append(found)
                cluster.delete(kind, found.key)


@pytest.mark.parametrize("seed", range(8))
def test_remembered_facts_are_each_pods_own(seed):
    chance, removed = random.Random(seed), []
    cluster = make.cluster_of(
        make.node("n"), [app(f"a{each}", "n", "n", "n", budget={"maxUnavailable": 1}) for each in range(4)]
    )
    for _ in range(60):
        change_something(cluster, chance, removed)
        for pod in cluster.in_order(Pod):
            assert values(facts_of(cluster, pod)) == worked_out_afresh(cluster, pod)


@pytest.mark.parametrize("seed", range(8))
def test_remembered_matches_follow_the_selectors(seed):
    chance, index, filed = random.Random(seed), SelectorIndex(), {}
    shared = [{"app": app, "tier": tier} for app in "ab" for tier in "xy"]
    for _ in range(200):
        index.discard(item := chance.randrange(6))
        filed.pop(item, None)
        if chance.random() < 0.7:
            selector = equal_to(dict(chance.sample(sorted(chance.choice(shared).items()), chance.randint(0, 2))))
            filed[item] = selector, chance.choice(["one", "two", None])
            index.add(item, *filed[item])
        for namespace in ("one", "two"):
            for labels in (*shared, dict(chance.choice(shared))):
                expected = [
                    key for key, (each, at) in filed.items() if at in (namespace, None) and matches(each, labels)
                ]
                assert sorted(index.matching(namespace, labels)) == sorted(expected)
