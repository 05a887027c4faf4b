"""An upgrade's plan accounts for every node of a tight cluster whose pods are finished, terminating or starting."""

import random

import pytest

from berth.upgrade.strategies.catalog import STRATEGIES
from tests import builders as make
from tests.upgrade.scenes import CRASHING, app, nodes, upgrade

NAMES = list("abcde")
STATUSES = [{"phase": "Failed"}, {"phase": "Succeeded"}, {"phase": "Pending"}, CRASHING]


def unsettled_app(chance, name, grace):
    pick, placed = chance.choice, chance.choices(NAMES, k=chance.randint(1, 4))
    kind, budget = pick(["ReplicaSet", "StatefulSet"]), {"maxUnavailable": pick([1, 2])}
    manifests = app(name, *placed, kind=kind, budget=budget, terminationGracePeriodSeconds=grace)
    has_volumes = chance.random() < 0.7
    for pod in manifests[1]:
        pod["spec"]["containers"][0]["image"] = pick(["v1", "v1", "v2", "v3"])
        if chance.random() < 0.08:
            pod["status"] = pick(STATUSES)
        if chance.random() < 0.08:
            pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        if has_volumes:
            pod["spec"]["volumes"] = make.pod_spec(claims=[claim := pod["metadata"]["name"]])["volumes"]
            manifests.append(make.bound(claim))
    return manifests


def scene(chance):
    names, pick = [*NAMES, "stays"], chance.choice
    graces = {"quick": pick([0, 30]), "web": pick([30, 200]), "db": 3600, "queue": 3600}
    apps = [unsettled_app(chance, name, grace) for name, grace in graces.items()]
    return [nodes(*names, cpu=pick([3, 4, 16])), [make.csi_node(name, pick([2, 4, 20])) for name in names], apps]


@pytest.mark.parametrize("seed", range(20))
def test_each_node_is_updated_once_or_has_a_reason(seed):
    chance = random.Random(seed)
    plan = upgrade(scene(chance), profiles=STRATEGIES, cap=chance.randint(2, 4), only=frozenset(NAMES))
    for result in plan["profiles"]:
        updated = [step["node"] for step in result["steps"]]
        left = {each["node"] for each in result["blocked"] if each["reasons"]}.union(result["stallsAt"])
        assert sorted([*updated, *left]) == NAMES, result["profile"]
        assert result["lowerBoundSeconds"] <= max((step["end"] for step in result["steps"]), default=0)
