"""Looks for the cheapest nodes that steps can reach, and prefers to leave nodes alone where little is gained."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from berth.autoscaler.scale_up.caps import counted_by_caps
from berth.costs.nodes import CurrentNodes
from berth.costs.repack import Repacking, repack
from berth.costs.route import LEAST_SAVING, Change, Route, SpareRoom
from berth.costs.shares import share_in_use
from berth.costs.splitting import follow
from berth.nodegroups.group import Group
from berth.nodegroups.providers.karpenter.limits import capacity_of
from berth.progress import Progress

_WORTH_IT = 0.005  # of the cost: what a route must save over one that replaces fewer nodes
_SHARES_KEPT = (1, 0.5)
_WINDOWS = (1, 2, 4, 8)  # nodes that one step replaces together
_MOST_MISSES = 6  # in a row, for each window size


class Search:
    """Tries removing and replacing a few nodes at a time, and then repacking many. It leaves the cluster as it was."""

    def __init__(self, current: CurrentNodes, bound: float, spare_room: SpareRoom | None, progress: Progress) -> None:
        self._current, self._bound, self._spare_room, self._progress = current, bound, spare_room, progress
        self._cost_now = Route(current).cost

    def best_route(self) -> Route:
        best = self._route_through(None)
        members = {node.name for template in best.added.values() for node in template.members}
        if alike := members & best.removed:  # one step removes a node, and a later one adds its like
            route = self._route_through(None, alike)
            best = route if _is_near(route.cost, best.cost) else best
        whole = None if _is_near(best.cost, self._bound) else self._repack(self._above_minimum_sizes())
        if whole is None or _is_near(best.cost, goal := self._cost_of(whole)):
            return best
        for repacking in self._in_order_of_promise(whole, goal):
            if not _is_near(best.cost, self._cost_of(repacking)):
                route = self._route_through(repacking)
                best = route if not _is_near(best.cost, route.cost) else best
            if _is_near(best.cost, goal):
                break
        return best

    def _in_order_of_promise(self, whole: Repacking, goal: float) -> Iterator[Repacking]:
        """Repackings that keep the kinds of node which `whole` adds, if they are as cheap; then the rest."""
        dearer, tried = [], [whole.remove]
        for share in _SHARES_KEPT:
            if (remove := self._without_matches(whole, share)) not in tried and (partial := self._repack(remove)):
                if _is_near(self._cost_of(partial), goal):
                    yield partial
                else:
                    dearer.append(partial)
            tried.append(remove)
        yield whole
        yield from sorted(dearer, key=self._cost_of)

    def _route_through(self, repacking: Repacking | None, spared: Collection[str] = ()) -> Route:
        current = self._current
        with current.cluster.what_if():
            route = Route(current, self._spare_room)
            if self._spare_room:
                # Only the whole repacking shows what spare nodes it needs, so it is one step.
                is_done = repacking and route.take(Change(repacking.remove, repacking.add, repacking.placed)) is None
                if not is_done:
                    route.take(Change([], {}), must_save=False)
            elif repacking:
                follow(current, route, repacking, self._progress)
            self._remove_nodes(route, spared)
            for size in _WINDOWS:
                self._replace_nodes(route, size, spared)
        return route

    def _remove_nodes(self, route: Route, spared: Collection[str]) -> None:
        names = self._most_idle_first(route, spared)
        for done, name in enumerate(names):
            self._progress("Looking for nodes to remove", done, len(names))
            route.take(Change([name], {}))

    def _replace_nodes(self, route: Route, size: int, spared: Collection[str]) -> None:
        current, misses, by_zone = self._current, 0, defaultdict(list)
        names = self._most_idle_first(route, spared)
        for name in names:
            by_zone[current.zone_of(name)].append(name)
        windows = [own[start : start + size] for own in by_zone.values() for start in range(0, len(own), size)]
        windows = sorted((each for each in windows if len(each) > size // 2), key=lambda each: names.index(each[0]))
        for done, window in enumerate(windows):
            if misses >= _MOST_MISSES or _is_near(route.cost, self._bound):
                return
            self._progress("Looking for cheaper nodes", done, len(windows))
            found = repack(current, window, route.freed, bool(self._spare_room))
            saves = found and found.saving(current.prices) >= LEAST_SAVING
            is_taken = found and saves and route.take(Change(found.remove, found.add, found.placed)) is None
            misses = 0 if is_taken else misses + 1

    def _repack(self, remove: list[str]) -> Repacking | None:
        """It may use the room that these nodes take in their groups' limits, since steps free that as they go."""
        current, freed = self._current, defaultdict[Group, Counter[str]](Counter)
        for name in remove:
            freed[current.group_of[name]].update(counted_by_caps(capacity_of(current.nodes[name])))
        return repack(current, remove, dict(freed), bool(self._spare_room), self._progress)

    def _above_minimum_sizes(self) -> list[str]:
        current, route, chosen = self._current, Route(self._current), []
        spare = {group: route.above_minimum(group) for group in current.groups}
        for name in self._most_idle_first(route):
            groups = [group for group in current.groups if name in current.staying[group]]
            if all(spare[group] > 0 for group in groups):
                chosen.append(name)
                spare |= {group: spare[group] - 1 for group in groups}
        return chosen

    def _without_matches(self, whole: Repacking, share: float) -> list[str]:
        """The nodes to remove, less the fullest of those that the repacking would replace with their like."""
        kept = set()
        for template, count in Counter(whole.add.values()).items():
            members = {node.name for node in template.members}
            alike = [name for name in reversed(whole.remove) if name in members][:count]
            kept.update(alike[: int(len(alike) * share)])
        return [name for name in whole.remove if name not in kept]

    def _most_idle_first(self, route: Route, spared: Collection[str] = ()) -> list[str]:
        current, infos = self._current, self._current.cluster.nodes.infos
        names = (name for name in current.removable if name not in route.removed and name not in spared)
        return sorted(
            names,
            key=lambda name: (round(current.prices[name] * (share_in_use(current.cluster, infos[name]) - 1), 9), name),
        )

    def _cost_of(self, repacking: Repacking) -> float:
        return self._cost_now - repacking.saving(self._current.prices)


def _is_near(cost: float, lower: float) -> bool:
    return cost <= lower * (1 + _WORTH_IT) + LEAST_SAVING


def mark_directed_steps(current: CurrentNodes, route: Route) -> list[str]:
    """Replays the steps with the scheduler's own choices. Marks the first that misplaces a pod, and the rest.

    Returns the moved pods that the scheduler may put where they are not known to run, whether or not it does here.
    """
    moved = [set(step.moves) for step in route.steps]
    with current.cluster.what_if():
        replay, is_stuck, strays = Route(current), False, set[str]()
        for step, keys in zip(route.steps, moved, strict=True):
            if not is_stuck:
                change = Change(step.remove, {node.name: route.added[node.name] for node in step.add})
                moves, stuck = replay.carry_out(change, as_scheduled=True)
                strays.update(key for key in moves if current.systems.is_stray(key))
                keys.update(moves)
                is_stuck = bool(stuck)
            step.directed = is_stuck or bool(strays)
    return sorted(strays | _unpinned(current, route, moved))


def _unpinned(current: CurrentNodes, route: Route, moved: list[set[str]]) -> set[str]:
    """Of the pods that each step moves, those that may go to another system. The scheduler uses unpriced nodes too."""
    cluster, found, removed = current.cluster, set[str](), list[str]()
    with cluster.what_if():
        for step, keys in zip(route.steps, moved, strict=True):
            for node in step.add:
                current.builder.add(route.added[node.name], node.name)
            removed += step.remove
            is_open = cluster.nodes.present & ~cluster.nodes.named(*removed)
            found |= {key for key in keys - found if current.systems.may_stray(key, is_open)}
    return found
