"""A drain simulator that is told of each change says what a new one would."""

import random
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import EvictionPolicy
from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.workloads import ReplicaSet
from berth.kube.well_known import DO_NOT_DISRUPT
from tests import builders as make
from tests.upgrade.scenes import app, nodes

NODES, NOW = ["a", "b", "c"], datetime(2026, 1, 1, tzinfo=UTC)


def changed(pod, chance):
    meta = pod.metadata
    return chance.choice(
        [
            replace(pod, ready=not pod.ready),
            replace(pod, node_name=chance.choice(NODES)),
            replace(pod, metadata=replace(meta, deletion_timestamp=END_OF_TIME)),
            replace(pod, metadata=replace(meta, labels={"app": f"a{chance.randrange(3)}"})),
            replace(pod, metadata=replace(meta, uid=str(chance.random()))),
            pod.annotated(DO_NOT_DISRUPT, chance.choice(["true", "false"])),
        ]
    )


def answers(simulator):
    simulator.read_before_moving(set(NODES))
    on_nodes = [simulator.to_evict(node) for node in NODES]
    budgets = {key for each in on_nodes for key in each.by_budget}
    pods = [(each.pods, each.by_budget, each.doubtful, [one.object for one in each.blockers]) for each in on_nodes]
    return pods, simulator.pdbs.spent() & budgets, {key: simulator.pdbs.healthy(key) for key in budgets}


@pytest.mark.parametrize("seed", range(8))
def test_a_simulator_follows_every_change(seed):
    chance = random.Random(seed)
    cluster = make.cluster_of(
        nodes(*NODES), [app(f"a{each}", *NODES, budget={"minAvailable": each}) for each in range(3)]
    )
    at_first = [found for kind in (Pod, PodDisruptionBudget, ReplicaSet) for found in cluster.in_order(kind)]
    simulator = DrainSimulator(cluster, EvictionPolicy(), NOW)
    for _ in range(150):
        first = chance.choice(at_first)
        old, luck = cluster.get(type(first), first.key), chance.random()
        if isinstance(old, Pod) and luck < 0.2:
            simulator.pdbs.evicting(old) if luck < 0.12 else simulator.pdbs.not_evicted(old.key)
        elif old and luck < 0.3:
            cluster.delete(type(old), old.key)
            simulator.notice(old, None)
        else:
            cluster.upsert(new := changed(old, chance) if isinstance(old, Pod) and luck < 0.7 else first)
            simulator.notice(old, new)
        if chance.random() < 0.5:
            afresh = DrainSimulator(cluster, EvictionPolicy(), NOW, set(simulator.pdbs.asked_to_leave))
            assert answers(simulator) == answers(afresh)
