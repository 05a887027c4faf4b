"""Replays upgrade plans from their JSON alone, and compares small ones with every possible order."""

import random
from collections import Counter
from itertools import permutations

import pytest

from berth.progress import silent
from berth.upgrade.settings import Caps, Settings
from berth.upgrade.strategies.catalog import STRATEGIES
from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.strategy_result import simulate
from tests import builders as make
from tests.upgrade.scenes import TIMES, app, nodes, outcome, pinned_app, upgrade

CORES, SLOTS, GRACE = 8, 3, 30


class Scene:
    def __init__(self, seed, size):
        chance = random.Random(seed)
        self.zones = {f"n{number}": chance.choice("ab") for number in range(size)}
        self.pools = {name: chance.choice("xy") for name in self.zones}
        self.manifests = [
            [make.node(name, CORES, zone=zone, labels={"pool": self.pools[name]}), make.csi_node(name, SLOTS)]
            for name, zone in self.zones.items()
        ]
        self.pods, self.allowed, cpu_used, slots_used = {}, {}, Counter(), Counter()
        for number in range(size + 2):
            name, cpu, has_disk = f"app{number}", chance.choice([1, 1, 2]), chance.random() < 0.3
            placed = []
            for node in chance.choices(list(self.zones), k=chance.randint(1, 5)):
                if cpu_used[node] + cpu <= CORES - chance.choice([0, 2, 4]) and slots_used[node] + has_disk <= SLOTS:
                    self.pods[f"default/{name}-{len(placed)}"] = (name, node, cpu, has_disk)
                    cpu_used[node] += cpu
                    slots_used[node] += has_disk
                    placed.append(node)
            allowed = chance.choice([None, 1, 1, 1, 2, 2, 0] if seed % 2 else [None, 1, 1, 2])
            self.allowed[name] = len(placed) if allowed is None else allowed
            budget = None if allowed is None else {"maxUnavailable": allowed}
            owner, pods, limit = app(
                name, *placed, kind="StatefulSet" if has_disk else "ReplicaSet", budget=budget, cpu=cpu
            )
            for pod in pods if has_disk else ():
                pod["spec"]["volumes"] = make.pod_spec(claims=[pod["metadata"]["name"]])["volumes"]
                self.manifests.append(make.bound(pod["metadata"]["name"]))
            self.manifests += [owner, pods, limit]

    def replay(self, result, cap, total):
        stays, down = self._stays(result)
        steps = result["steps"]
        for now in {
            0,
            *(move["at"] for move in result["evictions"]),
            *(step["start"] for step in steps),
            *(stay[2] for stay in stays),
        }:
            out = [step["node"] for step in steps if step["start"] <= now < step["end"]]
            assert max(Counter(self.pools[node] for node in out).values(), default=0) <= cap
            assert len(out) <= total or result["profile"] == "zone-age"
            assert len({self.zones[node] for node in out}) <= 1 or result["profile"] != "zone-by-zone"
            unready = Counter(name for name, since, until in down if since <= now < until)
            assert all(count <= self.allowed[name] for name, count in unready.items())
            cpu, slots = Counter(), Counter()
            for key, node, since, until in stays:
                cpu[node] += self.pods[key][2] * (since <= now < until)
                slots[node] += self.pods[key][3] * (since <= now < until)
            assert max(cpu.values()) <= CORES
            assert max(slots.values()) <= SLOTS
        for step in steps:
            assert step["end"] == step["drained"] + TIMES.node
            assert not [
                stay
                for stay in stays
                if stay[1] == step["node"] and stay[2] < step["end"] and stay[3] > step["drained"]
            ]

    def _stays(self, result):
        """When each pod held room on which node, and when each app was a pod short."""
        forever = float("inf")
        current = {key: (node, 0, 0) for key, (_, node, _, _) in self.pods.items()}
        stays, down = [], []
        for move in result["evictions"]:
            node, since, ready_at = current.pop(move["pod"])
            name, _, _, has_disk = self.pods[move["pod"]]
            assert (node, ready_at <= move["at"]) == (move["from"], True)
            stays.append((move["pod"], node, since, move["at"] + GRACE))
            down.append((name, move["at"], move["readyAt"] or forever))
            if move["to"]:
                starting = TIMES.ready + TIMES.volume_move * (has_disk and move["to"] != node)
                current[move["pod"]] = (move["to"], move["readyAt"] - starting, move["readyAt"])
        return stays + [(key, node, since, forever) for key, (node, since, _) in current.items()], down


@pytest.mark.parametrize("seed", range(40))
def test_no_budget_cap_resource_or_slot_is_ever_exceeded(seed):
    scene, cap, total = Scene(seed, 4 + seed % 9), 1 + seed % 3, 1 + seed % 4
    plan = upgrade(scene.manifests, profiles=STRATEGIES, cap=cap, total=total, pool_label="pool")
    results = {result["profile"]: result for result in plan["profiles"]}
    for result in results.values():
        scene.replay(result, cap, total)
        assert sorted(entry["node"] for entry in result["steps"] + result["blocked"]) == sorted(scene.zones)
        assert result["lowerBoundSeconds"] <= max((step["end"] for step in result["steps"]), default=0)
    ranks = {name: (-len(each["steps"]), each["seconds"]) for name, each in results.items() if name != "zone-age"}
    assert ranks["fastest"] == min(ranks.values())


@pytest.mark.parametrize("seed", range(8))
def test_fastest_alone_gives_the_same_answer_as_beside_the_others_and_loses_to_none(seed):
    options = {"pool_label": "pool", "cap": 1 + seed % 3} | [{}, {"surge": 1}, {"replace": True}, {}][seed % 4]
    manifests = Scene(100 + seed, 8).manifests
    fastest, *others, _ = upgrade(manifests, profiles=STRATEGIES, **options)["profiles"]
    assert outcome(manifests, **options) == fastest
    assert all(
        (-len(fastest["steps"]), fastest["seconds"]) <= (-len(each["steps"]), each["seconds"]) for each in others
    )


@pytest.mark.parametrize("seed", (0, 4))
def test_fastest_is_close_to_the_best_of_all_orders_and_none_beats_the_bound(seed):
    scene = Scene(seed, 5)
    cluster, settings = make.cluster_of(scene.manifests), Settings(max_unavailable=Caps.parse(["2"]), times=TIMES)
    orders = [
        Strategy("fixed", lambda work, order=order: sorted(work.names, key=order.index))
        for order in permutations(scene.zones)
    ]
    every = [simulate(cluster, settings, order, silent) for order in orders]
    assert all(each.lower_bound_seconds <= each.seconds for each in every)
    fastest, most = simulate(cluster, settings, STRATEGIES["fastest"], silent), max(len(each.steps) for each in every)
    assert len(fastest.steps) == most
    assert fastest.seconds <= 1.25 * min(each.seconds for each in every if len(each.steps) == most)


def best_possible(apps_on, cap):
    """Tries every order. With pinned pods under budgets of one, an app is busy until its pod is ready again."""
    duration = {node: TIMES.node + GRACE * bool(apps) for node, apps in apps_on.items()}

    def finish(left, slots, free_at):
        times = []
        for node in left:
            end = max(slots[0], *(free_at.get(name, 0) for name in apps_on[node]), 0) + duration[node]
            busy = free_at | dict.fromkeys(apps_on[node], end + TIMES.ready)
            times.append(finish(left - {node}, sorted([*slots[1:], end]), busy))
        return min(times, default=slots[-1])

    return finish(frozenset(apps_on), [0] * cap, {})


@pytest.mark.parametrize("seed", range(12))
def test_up_to_eight_nodes_fastest_lies_between_the_true_optimum_and_half_as_much_again(seed):
    chance, cap = random.Random(seed), 2 + seed % 2
    names = [f"n{number}" for number in range(6 + seed % 3)]
    placed = {f"app{number}": chance.sample(names, chance.randint(2, 3)) for number in range(4)}
    apps = [pinned_app(name, *on, budget={"maxUnavailable": 1}) for name, on in placed.items()]
    result = outcome(nodes(*names), apps, cap=cap)
    best = best_possible({node: [name for name, on in placed.items() if node in on] for node in names}, cap)
    print(f"{result['seconds'] / best:.2f} times the optimum")
    assert len(result["steps"]) == len(names)
    assert result["lowerBoundSeconds"] <= best <= result["seconds"] <= 1.5 * best
