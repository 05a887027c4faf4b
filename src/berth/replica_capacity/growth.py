"""The nodes that groups may still add for one workload's new replicas."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from heapq import heapify, heappop, heapreplace
from itertools import count

import numpy as np
from msgspec.structs import replace

from berth.autoscaler.scale_up.caps import counted_by_caps
from berth.autoscaler.scale_up.probe import probe_nodes, slots_needed
from berth.autoscaler.scale_up.requirements import worth_probing
from berth.cluster.index.arrays import Ints, Mask
from berth.cluster.state import Cluster
from berth.kube.objects.node import ZONE, Node
from berth.kube.objects.pod import Pod
from berth.kube.read.input_limits import MAX_ADDED_NODES
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.devices import why_devices_unknown
from berth.nodegroups.group import Group
from berth.nodegroups.provider import SIMULATED_FOR
from berth.nodegroups.template import Template
from berth.reason import Reason, some_of
from berth.replica_capacity.bulk import BulkCount, limits_of
from berth.replica_capacity.limited_by import why_full
from berth.replica_capacity.new_replicas import Replica
from berth.scheduling.copy_limits import Skew
from berth.scheduling.engine import evaluate

_EXTRA = 2  # nodes of each template beyond its group's limits, to tell whether more would help
_GROUPS_TRIED = 12


class Growth:
    """Make one for each count, and use it in a what-if. Only a group whose limits are known adds nodes."""

    def __init__(self, cluster: Cluster, builder: NodeBuilder, templates: list[Template]) -> None:
        self._cluster, self._builder, self._templates = cluster, builder, templates
        self.added: Counter[str] = Counter()  # nodes, by group
        self.depends_on_order = False
        self.unknown: list[Reason] = []  # the groups that would help, by an unknown amount
        self.at_limit: Reason | None = None  # why the groups that would help add no more
        self.has_known_group = False  # that suits the pod
        self._used: defaultdict[str, Counter[str]] = defaultdict(Counter)  # of each group's limits
        upcoming = {name for each in templates for name in each.group.upcoming}
        for name, node in cluster.all(Node).items():
            if (group := node.metadata.annotations.get(SIMULATED_FOR)) and name not in upcoming:
                self._used[group].update(counted_by_caps(node.status.allocatable | node.status.capacity))

    def add_node(self, pod: Pod) -> bool:
        """Adds one node on which the pod fits. If none can be added, it notes which groups would have helped."""
        cluster, helping, drivers = self._cluster, [], list(slots_needed(self._cluster, pod))
        undescribed: list[Reason | None] = []
        for template in sorted(
            worth_probing(self._cluster, self._templates, [pod]), key=lambda each: self.added[each.group.name]
        ):
            if template.skips(pod.shape):
                continue
            names = (f"{template.group.name}-more-{number}" for number in count(self.added[template.group.name] + 1))
            name = next(each for each in names if each not in cluster.nodes.infos)
            with cluster.what_if() as trial:
                self._builder.add(template, name, filter(template.drivers.is_unknown, drivers))
                fit, row = evaluate(cluster, pod), cluster.nodes.infos[name].row
                if not fit.feasible[row]:
                    if not (template.group.scaling_blocker or self._is_at_max_size(template.group)):
                        undescribed.append(why_devices_unknown(template.group, template.devices, fit.reasons_on(row)))
                    continue
                if not _why_unknown(template, drivers) and self._take(template, template.counted_by_limits):
                    self.has_known_group = True
                    trial.keep()
                    return True
            helping.append(template)
        self._note(helping, drivers)
        self.unknown += dict.fromkeys(filter(None, undescribed))
        return False

    def count_in_bulk(self, replica: Replica) -> tuple[int, Reason] | None:
        """The copies that fit on the cluster's nodes and then on new ones, and why no more. None as `limits_of`."""
        cluster, pod = self._cluster, replica.pod
        templates, drivers = worth_probing(self._cluster, self._templates, [pod]), list(slots_needed(cluster, pod))
        (real,) = cluster.nodes.present.nonzero()
        with probe_nodes(cluster, self._builder, templates * 2, set(drivers)) as rows:
            fit = evaluate(cluster, pod)
            if (limits := limits_of(fit, replica.own_claims)) is None:
                return None
            probes, twins = np.array(rows, dtype=np.int64).reshape(2, -1)

            def with_new(numbers: Ints) -> BulkCount:
                return BulkCount(fit, limits, np.append(real, probes[numbers]), np.append(real, twins[numbers]))

            # Twice, so that a domain which only new nodes have is told from a hostname.
            trial, once = with_new(np.tile(np.arange(len(templates)), 2)), slice(len(real), len(real) + len(templates))
            copies = dict(zip(templates, trial.room(trial.rows >= 0)[once].tolist(), strict=True))
            in_new_domain = _in_new_domains(trial, np.arange(len(trial.rows)) < len(real))[once]
            late = {each.group for each, is_new in zip(templates, in_new_domain, strict=True) if is_new}
            suitable = [each for each in templates if copies[each]]
            known = [each for each in suitable if not _why_unknown(each, drivers)]
            self.has_known_group |= bool(known)
            levels = _levels(trial, len(real), templates)
            chosen = self._choose([each for each in known if each.group not in late], copies, *levels)
            chosen += self._choose([each for each in known if each.group in late], copies, *levels)
            number = {template: number for number, template in enumerate(templates)}
            new = [*chosen, *suitable * _EXTRA]
            bulk = with_new(np.array([number[each] for each in new], dtype=np.int64))
            position = np.arange(len(bulk.rows))
            nodes = position < len(real) + len(chosen)
            # Where the first copies go can also decide how many the new nodes take.
            self.depends_on_order |= bulk.filled(nodes).depends_on_order
            total = bulk.fill(is_real := position < len(real))
            # A node in a new zone becomes the spread's minimum and holds back the other zones, so it comes last.
            if (last := nodes & _in_new_domains(bulk, is_real)).any():
                total += (before_them := bulk.fill(nodes & ~last))
                self.depends_on_order |= bool(before_them)
            total += bulk.fill(nodes)
            self.depends_on_order |= bulk.depends_on_order

            def helps(some: Iterable[Template]) -> bool:
                extra, wanted = nodes.copy(), set(some)
                extra[len(real) + len(chosen) :] = [each in wanted for each in suitable * _EXTRA]
                return bool(wanted) and int(bulk.filled(extra).taken.sum()) > total

            helping = []
            for kind in (known, [each for each in suitable if each not in known]):
                if helps(kind):
                    groups = list(dict.fromkeys(each.group for each in kind))
                    alone = [
                        group
                        for group in (groups if 1 < len(groups) <= _GROUPS_TRIED else ())
                        if helps(each for each in kind if each.group is group)
                    ]
                    helping += [each for each in kind if each.group in (alone or groups)]
            self._note(helping, drivers)
            return total, why_full(fit, bulk, nodes)

    def _choose(
        self, templates: list[Template], copies: dict[Template, int], domain: dict[Template, int], level: Counter[int]
    ) -> list[Template]:
        """Grows each group to its limits, with the type that takes the most copies in each zone.

        A group's zones get nodes in turn. Under a spread constraint, the domain that takes the fewest gets the next.
        """
        choices: defaultdict[Group, defaultdict[object, list[Template]]] = defaultdict(lambda: defaultdict(list))
        for each in sorted(templates, key=lambda each: copies[each]):
            choices[each.group][each.labels.get(ZONE), domain.get(each)].append(each)
        chosen = []
        for _, by_zone in sorted(choices.items(), key=lambda entry: len(entry[1])):
            zones = list(by_zone.values())
            self.depends_on_order |= len({copies[each] for zone in zones for each in zone}) > 1
            amounts = {each: each.counted_by_limits for zone in zones for each in zone}
            turns = [(level[domain[zone[0]]] if domain else 0, index) for index, zone in enumerate(zones)]
            heapify(turns)
            while turns:
                turn, index = turns[0]
                if not zones[index]:
                    heappop(turns)
                elif self._take(template := zones[index][-1], amounts[template]):
                    chosen.append(template)
                    level[domain.get(template, 0)] += copies[template]
                    heapreplace(turns, (level[domain[template]] if domain else turn + 1, index))
                else:
                    zones[index].pop()  # a smaller type may still be within the group's limits
        return chosen

    def _take(self, template: Template, amounts: dict[str, int]) -> bool:
        """Counts one more node, unless that takes its group past a limit."""
        group, used = template.group, self._used[template.group.name]
        if group.scaling_blocker or self._is_at_max_size(group) or self.added.total() >= MAX_ADDED_NODES:
            return False
        if any(used[name] + amounts.get(name, 0) > left for name, left in group.resources_left.items()):
            return False
        for name in {"nodes", *group.resources_left}:
            used[name] += amounts.get(name, 0)
        self.added[group.name] += 1
        return True

    def _is_at_max_size(self, group: Group) -> bool:
        return group.nodes_left is not None and self._used[group.name]["nodes"] >= group.nodes_left

    def _note(self, helping: list[Template], drivers: list[str]) -> None:
        self.unknown = list(dict.fromkeys(filter(None, (_why_unknown(each, drivers) for each in helping))))
        groups = list(dict.fromkeys(each.group for each in helping if not _why_unknown(each, drivers)))
        if not groups:
            return
        self.has_known_group = True
        if self.added.total() >= MAX_ADDED_NODES:
            self.unknown.insert(0, Reason("too-many-new-nodes", f"Berth counts at most {MAX_ADDED_NODES:,} new nodes"))
        elif not (growing := [each for each in groups if not each.scaling_blocker]):
            self.at_limit = groups[0].scaling_blocker
        else:
            self.at_limit = self._at_limit(growing)

    def _at_limit(self, groups: list[Group]) -> Reason:
        first, names = groups[0], [each.name for each in groups]
        fix = f"Raise the {'limits' if all(each.scales_itself for each in groups) else 'maxSize'} of {some_of(names)}."
        reason = Reason("group-at-max-size", f"groups {some_of(names)} reach their limits", first.ref, fix)
        if len(groups) > 1:
            return replace(reason, names=tuple(names))
        if self._is_at_max_size(first):
            return replace(reason, message=f"group {first.name} reaches its maximum size of {first.spec.max_size}")
        limits = ", ".join(sorted(first.resources_left))
        message = f"group {first.name} reaches its limit on {limits}"
        return replace(reason, message=message, fix=f"Raise the limit of group {first.name} on {limits}.")


def _levels(trial: BulkCount, real: int, templates: list[Template]) -> tuple[dict[Template, int], Counter[int]]:
    """Under the widest spread constraint: each template's domain, and the pods that each domain's own nodes hold."""
    is_real = np.arange(len(trial.rows)) < real
    skews = [each for _, each in trial.limits if isinstance(each, Skew) and each.counts_copies]
    if (widest := min(skews, key=lambda each: len(np.unique(each.domain)), default=None)) is None:
        return {}, Counter()
    held = np.bincount(widest.domain, widest.pods * is_real + trial.room(is_real)).astype(np.int64)
    return dict(zip(templates, widest.domain[real : real + len(templates)].tolist(), strict=True)), Counter(
        dict(enumerate(held.tolist()))
    )


def _in_new_domains(bulk: BulkCount, is_real: Mask) -> Mask:
    """The nodes that bring a spread constraint a domain which it lacks, other than a hostname."""
    found = np.zeros_like(is_real)
    for _, skew in bulk.limits:
        if isinstance(skew, Skew):
            is_shared = np.bincount(skew.domain)[skew.domain] > 1
            found |= is_shared & ~np.isin(skew.domain, skew.domain[is_real & skew.counted])
    return found


def _why_unknown(template: Template, drivers: list[str]) -> Reason | None:
    group = template.group
    if group.scaling_blocker:
        return None
    if group.scales_itself and not group.is_bounded:
        message = f"NodePool {group.name} has no limits"
        return Reason("group-max-size-unknown", message, group.ref, "Set its spec.limits.")
    if not group.is_bounded:
        fix = f"Add a NodeGroup named {group.name} with spec.maxSize."
        return Reason("group-max-size-unknown", f"group {group.name} has no known maximum size", group.ref, fix)
    if group.nodes_left != 0 and (unknown := ", ".join(filter(template.drivers.is_unknown, drivers))):
        message = f"the attach limit of group {group.name} for {unknown} is unknown"
        return Reason("attach-limit-unknown", message, group.ref, "Declare spec.template.csiDrivers in its NodeGroup.")
    return None
