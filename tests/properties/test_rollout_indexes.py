"""What a rollout remembers between events is what it would work out anew, and an upgrade does not depend on it."""

import dataclasses

import pytest
from msgspec.structs import replace

from berth.cluster.owners import controller_of, owner_ref, replica_owner_ref, workload_named, workload_of
from berth.disruption.availability import Availability
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.pdb import PdbTracker
from berth.disruption.pdb_blockers import most_allowed
from berth.disruption.policy import EvictionPolicy, Fate
from berth.disruption.simulate import Destinations, simulate_removal
from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.workloads import Deployment, ReplicaSet
from berth.upgrade import events
from berth.upgrade.node_steps import NodeSteps
from berth.upgrade.rollout import Rollout
from berth.upgrade.simulated_pods import SimulatedPods
from tests import builders as make
from tests.properties.test_postponed_reservations import scene as roomy_scene
from tests.properties.test_removal import scene as tight_scene
from tests.upgrade.scenes import app, deployment, upgrade


def scene(seed):
    nodes, apps = tight_scene(seed)
    return [list(nodes.values()), apps] if seed % 4 else roomy_scene(seed)


@pytest.mark.parametrize("seed", range(8))
def test_the_plan_is_the_same_without_the_shortcuts(seed, monkeypatch):
    options = {"profiles": ["skip-blocked", "zone-age"], "cap": 2}
    plan, review, handle = upgrade(scene(seed), **options), Availability.review, Rollout.handle

    def review_all(self, now):
        self._reviewed.clear()
        review(self, now)

    def compare_with_new(self, event):
        if isinstance(event, events.Tick):
            kept = self.context.simulator
            new = DrainSimulator(kept.cluster, kept.policy, kept.now, set(kept.pdbs.asked_to_leave))
            for node in kept.cluster.all(Node):
                found = kept.to_evict(node)
                # A pod with no start time counts its do-not-disrupt duration from whenever it is read.
                assert found == dataclasses.replace(new.to_evict(node), expires=found.expires)
                assert list(map(kept.pdbs.allowed, found.by_budget)) == list(map(new.pdbs.allowed, found.by_budget))
        return handle(self, event)

    with monkeypatch.context() as patch:
        patch.setattr(Rollout, "handle", compare_with_new)
        upgrade(scene(seed), profiles=["skip-blocked"], cap=2)
    monkeypatch.setattr(Availability, "review", review_all)
    monkeypatch.setattr(NodeSteps, "no_deadline_before", lambda *_: 0)
    monkeypatch.setattr(SimulatedPods, "_counts_while_pending", lambda *_: True)
    assert upgrade(scene(seed), **options) == plan


@pytest.mark.parametrize("seed", range(8))
def test_a_first_read_inside_a_what_if_leaves_out_its_moves(seed):
    cluster = make.cluster_of(scene(seed))
    early, late = (DrainSimulator(cluster, EvictionPolicy(), END_OF_TIME) for _ in range(2))
    names, budgets = sorted(cluster.all(Node)), sorted(cluster.all(PodDisruptionBudget))

    def read(simulator):
        pdbs = simulator.pdbs
        return list(map(simulator.to_evict, names)), [(pdbs.status(key), pdbs.healthy(key)) for key in budgets]

    expected = read(early)
    with cluster.what_if():
        simulate_removal(Destinations(cluster, cluster.nodes.named()), {names[0]: Fate.DELETED})
        with cluster.what_if():
            simulate_removal(Destinations(cluster, cluster.nodes.named()), {names[1]: Fate.DELETED})
            assert read(late) == expected
            assert read(DrainSimulator(cluster, EvictionPolicy(), END_OF_TIME)) != expected


def test_a_simulated_move_does_not_make_a_crashing_pod_count_as_starting():
    cluster = make.cluster_of(make.node("a"), make.node("b"), app("web", *"aab", budget={"maxUnavailable": 2}))
    cluster.upsert(replace(cluster.get(Pod, "default/web-0"), ready=False, phase="Running", started=True))
    pdbs, (budget,) = PdbTracker(cluster), cluster.all(PodDisruptionBudget).values()
    with cluster.what_if():
        simulate_removal(Destinations(cluster, cluster.nodes.named()), {"a": Fate.DELETED})
        assert most_allowed(pdbs, budget) == 1


def test_owners_follow_each_change_to_a_workload():
    cluster = make.cluster_of(make.node("a"), deployment("web", "a"))
    pod, ref = cluster.get(Pod, "default/web-0"), "Deployment/default/web"
    web, replica_set = cluster.get(Deployment, "default/web"), cluster.get(ReplicaSet, "default/web-h")

    def owners():
        found = [each(cluster, pod) for each in (controller_of, workload_of, owner_ref, replica_owner_ref)]
        return [*found, workload_named(cluster, ref)]

    assert owners() == [replica_set, web, ref, ref, web]
    with cluster.what_if():
        cluster.upsert(scaled := replace(web, spec=replace(web.spec, replicas=7)))
        assert owners() == [replica_set, scaled, ref, ref, scaled]
        cluster.delete(Deployment, web.key)
        assert owners() == [replica_set, replica_set, ref, replica_set.ref, None]
    assert owners() == [replica_set, web, ref, ref, web]
