"""The `fastest` strategy: first the nodes whose PodDisruptionBudgets need the most rounds of evictions."""

from collections import defaultdict

from berth.disruption.drain_simulator import DrainSimulator
from berth.upgrade.strategies.skip_blocked import SKIP_BLOCKED
from berth.upgrade.strategies.strategy import Strategy


def scarcest_first(simulator: DrainSimulator, names: list[str]) -> list[str]:
    by_node = {name: simulator.to_evict(name).by_budget for name in names}
    left: defaultdict[str, int] = defaultdict(int)
    for counts in by_node.values():
        for key, count in counts.items():
            left[key] += count
    # How many rounds of evictions each budget still needs.
    status = {key: simulator.pdbs.status(key) for key in left}
    rounds = {key: count / max(status[key].expected - status[key].desired, 1) for key, count in left.items()}
    return sorted(
        names, key=lambda name: (-sum(count * rounds[key] ** 2 for key, count in by_node[name].items()), name)
    )


FASTEST = Strategy("fastest", scarcest_first, fills_idle_slots=True, alternative=SKIP_BLOCKED)
