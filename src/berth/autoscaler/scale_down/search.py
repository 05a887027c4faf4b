"""Chooses the nodes to remove among scale-down's candidates, and finds a place for their pods."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from berth.autoscaler.scale_down.quick_moves import QuickMoves
from berth.autoscaler.scale_down.result import ScaleDownPlan
from berth.autoscaler.scale_down.utilization import FreeInTotal, Utilization
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import Fate
from berth.disruption.reservations import Reservations
from berth.disruption.simulate import Removal
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_owned_by_autoscaler
from berth.nodegroups.group import Group
from berth.progress import Progress
from berth.reason import Reason


class _Sizes:
    """Counts the nodes that are left in each group."""

    def __init__(self, groups: list[Group]) -> None:
        self._left = Counter({group: len(group.staying) for group in groups})
        self._groups_of: defaultdict[str, list[Group]] = defaultdict(list)
        for group in groups:
            for node in group.staying:
                self._groups_of[node.name].append(group)

    def at_minimum(self, node: str) -> list[Reason]:
        for group in self._groups_of[node]:
            if self._left[group] <= group.spec.min_size:
                message = f"group {group.name} is at its minimum size of {group.spec.min_size}"
                return [Reason("group-at-min-size", message, group.ref)]
        return []

    def remove(self, node: str) -> None:
        self._left.subtract(self._groups_of[node])


class Search:
    """Enters what it finds in `result`. It changes the cluster, so call each method in a what-if."""

    def __init__(
        self, simulator: DrainSimulator, groups: list[Group], result: ScaleDownPlan, progress: Progress
    ) -> None:
        self._simulator, self._groups, self._result, self._progress = simulator, groups, result, progress
        self._sizes, self._pods_before = _Sizes(groups), dict(simulator.cluster.all(Pod))

    def choose_by_packing(self, reservations: Reservations, ordered: list[str]) -> list[str]:
        chosen, sizes = [], _Sizes(self._groups)
        for done, name in enumerate(ordered):
            self._progress("Looking for nodes to remove", done, len(ordered))
            if not (reasons := sizes.at_minimum(name)):
                removal, reasons = self._remove(reservations, name, pack=True)
                # Packing its first pods may have taken room that only a later one could use.
                if reasons and removal.moves:
                    _, reasons = self._remove(reservations, name)
            if reasons:
                self._result.kept[name] = reasons
            else:
                chosen.append(name)
                sizes.remove(name)
        return chosen

    def choose_by_sums(
        self, reservations: Reservations, ordered: list[str], utilizations: Mapping[str, Utilization]
    ) -> list[str]:
        """It moves no pod, so it chooses too many. It gives no reason for the other nodes."""
        chosen, sizes = [], _Sizes(self._groups)
        free = FreeInTotal(self._simulator.cluster, reservations.open_nodes(), utilizations.values())
        for name in ordered:
            if not sizes.at_minimum(name) and free.remove(name, utilizations[name]):
                chosen.append(name)
                sizes.remove(name)
        return chosen

    def remove_each(self, reservations: Reservations, names: list[str], quick: QuickMoves | None = None) -> None:
        """A pod that was moved to one of these nodes moves on, and the result shows where it ends.

        With `quick`, a node whose pods it can all move needs no trial. Pass it only if all these nodes are closed.
        """
        result, open_nodes = self._result, reservations.open_nodes()
        reservations.keep_promises()
        source = {key: name for name, moves in result.removable.items() for key in moves}
        for done, name in enumerate(names):
            self._progress("Moving the pods of nodes to remove", done, len(names))
            if not (reasons := self._sizes.at_minimum(name)):
                if quick and (moves := quick.move_all(name, open_nodes)) is not None:
                    removal = Removal(moves)
                    reservations.count_as_leaving(name)
                else:
                    removal, reasons = self._remove(reservations, name)
            if reasons:
                result.kept[name] = reasons
                continue
            self._sizes.remove(name)
            result.kept.pop(name, None)
            result.removable[name] = {}
            result.together[name] = {pod.key for pod in removal.together if pod.key not in source}
            for key, node in removal.moves.items():
                result.removable[source.setdefault(key, name)][key] = node
        for name, moves in result.removable.items():  # a placeholder may have been left pending on its second move
            result.removable[name] = {key: node for key, node in moves.items() if node not in result.removable}

    def remove_most(
        self,
        reservations: Reservations,
        quick: QuickMoves,
        ordered: list[str],
        chosen: list[str],
        unsettled: Collection[str],
    ) -> None:
        """Tries the `chosen` nodes, which `reservations` has closed, and then all that are left.

        A drain under way comes first, and keeps any chosen node that its pods need.
        """
        nodes, removable = self._simulator.cluster.all(Node), self._result.removable

        def left(names: list[str]) -> list[str]:
            return [name for name in names if name not in removable]

        reservations.move_with(quick.move)
        draining = [name for name in ordered if is_owned_by_autoscaler(nodes[name])]
        self.remove_each(reservations, draining)
        if stuck := left(draining):
            reservations.reopen(set(left(chosen)).difference(unsettled))
            self.remove_each(reservations, stuck)
            reservations.close(chosen)
        self.remove_each(reservations, left(chosen), quick)
        reservations.reopen(set(left(chosen)).difference(unsettled))
        self.remove_each(reservations, left(ordered))

    def _remove(self, reservations: Reservations, node: str, pack: bool = False) -> tuple[Removal, list[Reason]]:
        """Moves all of the node's pods, or else none and returns why."""
        with reservations.trial(node, Fate.DELETED, stop_early=True, pack=pack) as (trial, removal):
            if not (reasons := self._simulator.removal_blockers(removal, Fate.DELETED)):
                trial.keep()
        if not reasons or reasons[0].code != "no-room":
            return removal, reasons[:1]
        message = reasons[0].message
        if (pod := self._pods_before.get((reasons[0].object or "").removeprefix("Pod/"))) and pod.node_name != node:
            message = f"it is to take pods from nodes that go, and without it {message}"
        # The fixes for a lack of room are an upgrade's: nobody adds a node in order to remove one.
        return removal, [replace(reasons[0], message=message, fix=None)]
