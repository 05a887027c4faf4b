"""The node-mix solver's steps for mid-size cases, on problems small enough for a brute force."""

import math
import random
import tracemalloc
from collections import Counter
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest

from berth.autoscaler.scale_up.mix.bound import solved_bound
from berth.autoscaler.scale_up.mix.knapsack import Knapsack
from berth.autoscaler.scale_up.mix.problem import Conflicts, NodeTypes, PackedNode, Problem
from berth.autoscaler.scale_up.mix.refine import _by_swaps, refine
from berth.autoscaler.scale_up.mix.relaxation import Relaxation
from berth.autoscaler.scale_up.mix.swaps import Swaps
from berth.progress import silent

SEEDS = range(20)
ONE, NONE = frozenset({1}), frozenset()


def small_problem(seed, tiers=(0,)):
    """Two machines in two zones, and one free node. The second type has a limit, and the last takes any pod."""
    pick = random.Random(seed).choice
    machines = [((pick((9, 12, 16)), pick((10, 15, 31)), pick((3, 5, np.inf))), pick(range(4, 12))) for _ in "12"]
    capacity, cost = zip(((8, 9, 2), 0), *machines, *machines, strict=True)
    types = NodeTypes(
        np.array(capacity, dtype=float),
        np.array(cost, dtype=float),
        np.array([0, *(pick(tiers) for _ in range(4))]),
        np.eye(5)[:2],
        np.array([pick((0, 1)), pick((1, 2))], dtype=float),
    )
    rules = (*[Conflicts()] * 4, Conflicts(ONE, ONE), Conflicts(ONE, NONE), Conflicts(NONE, ONE))
    return Problem(
        types,
        np.array([(pick((0, 2, 3, 5, 8)), pick((1, 2.5, 4, 6, 9)), pick((0, 1, 2))) for _ in range(4)], dtype=float),
        np.array([pick((1, 2, 3)) for _ in range(4)]),
        np.array([[pick((True, True, False)) for _ in range(4)] + [True] for _ in range(4)]),
        np.zeros(4, dtype=int),
        [pick(rules) for _ in range(4)],
    )


def fits(problem, node_type, classes):
    return (
        problem.feasible[classes, node_type].all()
        and (problem.amounts[classes].sum(axis=0) <= problem.types.capacity[node_type]).all()
        and not any(problem.conflicts[one].clashes(problem.conflicts[other]) for one, other in combinations(classes, 2))
    )


def every_packing(problem, node_type):
    counts = product(*(range(count + 1) for count in problem.counts))
    return [each for each in counts if fits(problem, node_type, np.repeat(range(4), each))]


@cache
def least_cost(seed):
    problem = small_problem(seed)
    packings = [(node_type, each) for node_type in range(5) for each in every_packing(problem, node_type)]

    @cache
    def cheapest(left, limits):
        if min(limits) < 0 or not any(left):
            return math.inf if min(limits) < 0 else 0
        first = next(pod_class for pod_class, count in enumerate(left) if count)
        return min(
            problem.types.cost[node_type] + cheapest(rest, (limits[0] - (node_type == 0), limits[1] - (node_type == 1)))
            for node_type, pods in packings
            if pods[first] and min(rest := tuple(have - taken for have, taken in zip(left, pods, strict=True))) >= 0
        )

    return cheapest(tuple(problem.counts.tolist()), tuple(problem.types.limits.tolist()))


def one_node_each(problem):
    return [PackedNode(4, (pod_class,)) for pod_class in np.repeat(range(4), problem.counts).tolist()]


def cost_of(problem, packed_nodes):
    return sum(problem.types.cost[packed.node_type] for packed in packed_nodes)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_node_is_worth_more_than_the_knapsack_says_however_narrow_its_beam(seed):
    problem, values = small_problem(seed), np.random.default_rng(seed).integers(0, 9, 4).astype(float)
    possible = [every_packing(problem, node_type) for node_type in range(5)]
    best = np.array([max(np.array(each) @ values) for each in possible])
    for width in (1, 2, 256):
        packings = Knapsack(problem).pack(values, np.arange(5), width)
        assert (packings.most >= best - 1e-9).all()
        assert all(tuple(pods) in possible[each] for each in range(5) for pods in packings.pods[each].tolist())
    assert packings.most == pytest.approx(best)


def test_the_knapsack_takes_little_memory_where_a_node_holds_thousands_of_pods():
    types = NodeTypes(np.full((10, 1), 20_000.0), np.ones(10), np.zeros(10, dtype=int), np.zeros((0, 10)), np.zeros(0))
    counts, suited = np.full(2, 20_000), np.ones((2, 10), dtype=bool)
    knapsack = Knapsack(Problem(types, np.ones((2, 1)), counts, suited, np.zeros(2, dtype=int), [Conflicts()] * 2))
    tracemalloc.start()
    try:
        most = knapsack.pack(np.array([2.0, 1.0]), np.arange(10), 256).most
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert most == pytest.approx(40_000, rel=1e-3)
    assert peak < 2**28


def test_the_bound_in_whole_nodes_is_never_above_brute_force_and_mostly_meets_it(monkeypatch):
    monkeypatch.setattr("berth.autoscaler.scale_up.mix.exact._MOST_CLASSES", 0)
    met = Counter()
    for seed in SEEDS:
        problem, best = small_problem(seed), least_cost(seed)
        bound = solved_bound(problem)
        assert bound <= best + 1e-6, seed
        met["whole"] += int(bound > best - 1e-4)
        met["fractions"] += int(Relaxation(problem, all_pods=True).least_cost() > best - 1e-4)
    assert met["whole"] >= 0.9 * len(SEEDS) > 2 * met["fractions"]


@pytest.mark.parametrize("most_pairs", [1200, 6])
def test_the_bound_for_many_classes_is_never_above_brute_force(most_pairs, monkeypatch):
    monkeypatch.setattr("berth.autoscaler.scale_up.mix.exact._MOST_CLASSES", 0)
    monkeypatch.setattr("berth.autoscaler.scale_up.mix.bound.MOST_CLASSES", 0)
    monkeypatch.setattr("berth.autoscaler.scale_up.mix.bound.FEW_PAIRS", most_pairs)
    for seed in SEEDS:
        problem = small_problem(seed)
        in_fractions = Relaxation(problem, all_pods=True).least_cost()
        assert in_fractions - 1e-6 <= solved_bound(problem) <= least_cost(seed) + 1e-6


def test_swaps_break_no_rule_on_any_nodes():
    found = 0
    for seed in range(100):
        problem, node_types = small_problem(seed), np.random.default_rng(seed).integers(0, 5, 2 + seed % 4)
        if patterns := Swaps(problem, node_types).patterns():
            found += 1
            assert (np.sum(patterns, axis=0)[1:] == problem.counts).all()
            assert Counter(each[0] for each in patterns) <= Counter(node_types)
            assert all(fits(problem, each[0], np.repeat(range(4), each[1:])) for each in patterns)
    assert 20 < found < 80


@pytest.mark.parametrize("seed", range(3))
def test_pods_that_all_differ_get_the_ten_nodes_that_they_were_cut_from(seed):
    shares = np.random.default_rng(seed).dirichlet(np.full(12, 3), (2, 10))
    amounts = np.floor(shares.reshape(2, -1).T * 9950)
    types = NodeTypes(np.full((1, 2), 10_000.0), np.ones(1), np.zeros(1, dtype=int), np.zeros((0, 1)), np.zeros(0))
    ones = np.ones(120, dtype=int)
    problem = Problem(types, amounts, ones, np.ones((120, 1), dtype=bool), 0 * ones, [Conflicts()] * 120)
    after = refine(problem, [PackedNode(0, (each,)) for each in range(120)], silent)
    assert (len(after), all(fits(problem, 0, list(packed.classes)) for packed in after)) == (10, True)


def test_refining_the_worst_plan_finds_the_best():
    for seed in SEEDS:
        problem = small_problem(seed)
        assert cost_of(problem, refine(problem, one_node_each(problem), silent)) == least_cost(seed), seed


@pytest.mark.parametrize("most_classes", [64, 2])
@pytest.mark.parametrize("seed", SEEDS[:12])
def test_refining_keeps_every_pod_rule_limit_and_tier(seed, most_classes, monkeypatch):
    monkeypatch.setattr("berth.autoscaler.scale_up.mix.refine.MOST_CLASSES", most_classes)
    problem = small_problem(seed, tiers=(0, 1))
    types, before = problem.types, one_node_each(problem)
    if problem.feasible[0, 1] and types.tier[1] == types.tier[4]:
        before[0] = PackedNode(1, (0,))  # uses up some of a limit, even if it is not repacked
    after = refine(problem, before, silent)
    assert sorted(each for packed in after for each in packed.classes) == [packed.classes[0] for packed in before]
    assert all(fits(problem, packed.node_type, list(packed.classes)) for packed in after)
    assert all(types.tier[packed.node_type] <= types.tier[4] for packed in after)
    assert (types.uses[:, [packed.node_type for packed in after]].sum(axis=1) <= types.limits).all()
    assert cost_of(problem, after) <= cost_of(problem, before)
    assert refine(problem, before, silent) == after


def test_after_swaps_fail_a_node_moves_to_the_zone_that_lacked_one():
    types = NodeTypes(np.full((2, 1), 10.0), np.ones(2), np.zeros(2, dtype=int), np.zeros((0, 2)), np.zeros(0))
    zonal = np.eye(2, dtype=bool)
    problem = Problem(types, np.array([[4.0], [4.0]]), np.array([2, 5]), zonal, np.zeros(2, int), [Conflicts()] * 2)
    swaps = Swaps(problem, np.array([0, 0, 1, 1]))
    assert swaps.patterns() is None
    assert [each[0] for each in Swaps(problem, swaps.rebalanced()).patterns()] == [0, 1, 1, 1]


def test_swaps_that_fail_with_room_to_spare_have_nothing_to_rebalance():
    types = NodeTypes(np.full((2, 1), 10.0), np.ones(2), np.zeros(2, dtype=int), np.zeros((0, 2)), np.zeros(0))
    problem = Problem(
        types, np.ones((2, 1)), np.ones(2, int), np.eye(2, dtype=bool), np.zeros(2, int), [Conflicts()] * 2
    )
    swaps = Swaps(problem, np.array([0]))
    assert (swaps.patterns(), swaps.rebalanced()) == (None, None)


def test_swaps_use_no_more_nodes_that_cost_nothing_than_the_pods_need(monkeypatch):
    """The relaxation has no reason to stop short of such a type's limit."""
    monkeypatch.setattr(Relaxation, "least_cost_in_whole_nodes", lambda *_, **__: (0.0, np.array([5000.0, 0])))
    types = NodeTypes(np.full((2, 1), 10.0), np.arange(2.0), np.zeros(2, dtype=int), np.eye(2), np.full(2, 5000.0))
    problem = Problem(
        types, np.full((1, 1), 2.0), np.array([15]), np.ones((1, 2), bool), np.zeros(1, int), [Conflicts()]
    )
    tracemalloc.start()
    found = _by_swaps(problem, np.array([[1, 5]] * 3), 0, silent)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ([each.tolist() for each in found], peak < 20e6) == ([[0, 5]] * 3, True)
