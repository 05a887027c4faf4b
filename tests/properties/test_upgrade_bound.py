"""No order beats an upgrade's lower bound, and remembering spent budgets changes no plan."""

import random
from itertools import permutations

import pytest

from berth.disruption.pdb import PdbTracker
from berth.disruption.policy import EvictionPolicy
from berth.disruption.start_first_rules import StartFirstFor
from berth.kube.objects.policy import PodDisruptionBudget
from berth.progress import silent
from berth.upgrade.budget_waits import BudgetWaits
from berth.upgrade.settings import Caps, Settings, Times
from berth.upgrade.strategies.catalog import STRATEGIES
from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.strategy_result import simulate
from tests import builders as make
from tests.upgrade.scenes import app, deployment, pinned_app


def scene(seed, size):
    """Few workloads on roomy nodes, so that the bound is often reached and any excess in it shows."""
    chance, names = random.Random(seed), [f"n{number}" for number in range(size)]
    pick = chance.choice
    manifests = [[make.node(name, 32, labels={"pool": pick("xy")}), make.csi_node(name, 25)] for name in names]
    for number in range(chance.randint(1, 3)):
        name, placed = f"app{number}", chance.choices(names, k=chance.randint(2, 9))
        budget = pick([None, None, {"maxUnavailable": 1}, {"maxUnavailable": 2}, {"minAvailable": "50%"}])
        fields = {"budget": budget, "terminationGracePeriodSeconds": pick([0, 30, 30, 400])}
        match pick(["Deployment", "Deployment", "StatefulSet", "pinned"]):
            case "Deployment":
                manifests += deployment(name, *placed, **fields)
            case "pinned":
                manifests += pinned_app(name, *placed, budget=budget)
            case kind:
                manifests += (made := app(name, *placed, kind=kind, **fields))
                for pod in made[1]:
                    pod["spec"]["volumes"] = make.pod_spec(claims=[pod["metadata"]["name"]])["volumes"]
                    manifests.append(make.bound(pod["metadata"]["name"]))
    options = pick(
        [
            {},
            {},
            {"max_surge": Caps.parse(["2"])},
            {"replace": True},
            {"only": frozenset(names[1:])},
            {"only": frozenset(names[2:]), "retire": True},
            {"policy": EvictionPolicy(start_first=StartFirstFor.ALL)},
        ]
    )
    times = Times(node=pick([40, 300]), ready=pick([10, 60, 500]), volume_move=pick([45, 200]))
    settings = Settings(pool_label="pool", max_unavailable=Caps.parse([pick("1239")]), times=times, **options)
    return make.cluster_of(manifests), settings, names


def in_order(order):
    return Strategy("fixed", lambda work: sorted(work.names, key=order.index), fills_idle_slots=True)


def assert_none_beats_the_bound(cluster, settings, strategies):
    for strategy in strategies:
        result = simulate(cluster, settings, strategy, silent)
        assert result.lower_bound_seconds <= max((step.end for step in result.steps), default=0), strategy.name


@pytest.mark.parametrize("seed", [*range(24), 317, 620])  # the last two start replacements first
def test_no_strategy_or_random_order_beats_the_bound(seed):
    cluster, settings, names = scene(seed, 3 + seed % 6)
    shuffled = [in_order(random.Random(number).sample(names, len(names))) for number in range(2)]
    assert_none_beats_the_bound(cluster, settings, [*STRATEGIES.values(), *shuffled])


@pytest.mark.parametrize("seed", range(100, 106))
def test_no_order_of_four_nodes_beats_the_bound(seed):
    cluster, settings, names = scene(seed, 4)
    assert_none_beats_the_bound(cluster, settings, map(in_order, permutations(names)))


@pytest.mark.parametrize("seed", range(200, 215))
def test_skipping_the_nodes_under_a_spent_budget_gives_the_same_plan_as_checking_each(seed, monkeypatch):
    cluster, settings, names = scene(seed, 9)
    skipping = simulate(cluster, settings, in_order(names), silent)
    monkeypatch.setattr(BudgetWaits, "add", lambda *_: set())
    budgets = cluster.all(PodDisruptionBudget)
    monkeypatch.setattr(PdbTracker, "spent", lambda pdbs: {key for key in budgets if not pdbs.allowed(key)})
    assert simulate(cluster, settings, in_order(names), silent) == skipping
