"""The guard's scan of changed nodes finds the same pods as a scan of all."""

import random

import pytest
from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.guard.stuck import Suspects, is_starting, may_be_stuck
from berth.kube.objects.kinds import KINDS
from berth.kube.objects.pod import Pod
from tests import builders as make
from tests.random_cluster import RandomCluster


def scanned(suspects):
    return {pod.key for info in suspects.nodes_to_check() for pod in suspects.on(info)}


@pytest.mark.parametrize("seed", range(8))
def test_after_any_changes(seed):
    loaded, chance = make.cluster_of(*RandomCluster(seed, running=60, pending=0).objects), random.Random(seed)
    objects = [found for kind in KINDS for found in loaded.in_order(kind)]
    objects += [replace(pod, started=False) for pod in loaded.in_order(Pod)] * 2
    cluster, seen = Cluster(), set()
    suspects = Suspects(cluster)
    for found in objects:
        cluster.upsert(found)
    for found in chance.choices(objects, k=300):
        if chance.random() < 0.3:
            cluster.delete(type(found), found.key)
        else:
            cluster.upsert(found)
        starting = [pod for pod in cluster.all(Pod).values() if pod.occupies_node and is_starting(pod)]
        expected = {pod.key for pod in starting if may_be_stuck(cluster, pod)}
        assert scanned(suspects) == expected
        seen.add(frozenset(expected))
    assert len(seen) > 1


def test_a_provisioner_that_turns_out_to_be_a_csi_driver():
    objects = [make.node("n"), make.csi_node("n"), make.storage_class("odd", "disks"), make.claim("data", "odd")]
    cluster = make.cluster_of(*objects, make.pod("p", "n", claims=["data"], status={"phase": "Pending"}))
    suspects = Suspects(cluster)
    assert scanned(suspects) == set()
    cluster.upsert(*make.typed(make.manifest("storage.k8s.io/v1", "CSIDriver", "disks", spec={})))
    assert scanned(suspects) == {"default/p"}
