"""Starts the scarcest budgets first, since their pods can only go a few at a time."""

from collections import Counter

from berth.upgrade.drain_simulator import LookAhead
from berth.upgrade.strategies.skip_blocked import SKIP_BLOCKED
from berth.upgrade.strategies.strategy import Profile


def scarcest_first(ahead: LookAhead, names: list[str]) -> list[str]:
    loads = {name: ahead.load(name).by_budget for name in names}
    left: Counter[str] = Counter()
    for load in loads.values():
        left.update(load)
    # How many rounds of evictions each budget still needs.
    terms = {key: ahead.book.terms(key) for key in left}
    rounds = {key: count / max(terms[key].expected - terms[key].desired, 1) for key, count in left.items()}
    return sorted(names, key=lambda name: (-sum(count * rounds[key] ** 2 for key, count in loads[name].items()), name))


FASTEST = Profile("fastest", scarcest_first, fills_idle_slots=True, rival=SKIP_BLOCKED)
