"""Proposes a better outcome than the greedy one, borrowing from it what the solver does not model."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from berth.autoscaler.scale_up.mix.levelling import level
from berth.autoscaler.scale_up.mix.offerings import Offerings
from berth.autoscaler.scale_up.mix.option import Option
from berth.autoscaler.scale_up.mix.problem import Load, Marks, Offers, Problem
from berth.autoscaler.scale_up.mix.solve import solve
from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.autoscaler.scale_up.shared_claims import pods_sharing_claims
from berth.cluster.index.selector_index import SelectorIndex
from berth.cluster.state import Cluster
from berth.kube.objects.node import HOSTNAME
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_terms import Term
from berth.nodegroups.template import Template
from berth.progress import Progress

_Domains = tuple[tuple[str, str | None], ...]
_Kind = tuple[int, int, _Domains, int]  # a sort, a priority, the domains to stay in, and a mark for host spread


def propose(
    cluster: Cluster, pod_groups: PodGroups, offerings: Offerings, greedy: Option, progress: Progress
) -> Option:
    """Its new nodes have stand-in names. Pods that it leaves out are for the greedy search."""
    kept = _nodes_to_keep(cluster, pod_groups, offerings, greedy)
    nodes = {_stand_in(name): template for name, template in greedy.nodes.items() if name in kept}
    placed = {
        key: _stand_in(node) if node in greedy.nodes else node for key, node in greedy.placed.items() if node in kept
    }
    taken = [offerings.templates.index(template) for template in nodes.values()]
    taken += [offer for name, offer in offerings.offer_of.items() if name in kept]
    if kinds := _kinds(pod_groups, offerings, greedy, [pod for pod in pod_groups.pods if pod.key not in placed]):
        problem = _problem(pod_groups, offerings, offerings.less(taken), kinds)
        members = offerings.by_offer(np.array([len(each.members) for each in pod_groups.templates], dtype=np.float64))
        present = members.astype(np.int64) + np.bincount(np.array(taken, dtype=np.int64), minlength=len(members))
        loads = level(problem, solve(problem, progress), offerings.by_offer(pod_groups.sizes), present)
        waiting = [iter(pods) for pods in kinds.values()]
        for load, name, template in _named(offerings, loads, kept):
            nodes |= {name: template} if template else {}
            placed.update((next(waiting[sort]).key, name) for sort in load.sorts)
    # In the greedy order, each pod meets the same counts in each zone as it did there.
    return Option(nodes, {key: placed[key] for key in greedy.placed | placed if key in placed})


def _stand_in(name: str) -> str:
    return f"new {name}"  # no real node's name has a space


def _named(offerings: Offerings, loads: list[Load], kept: set[str]) -> Iterator[tuple[Load, str, Template | None]]:
    free = [iter([name for name in names if name not in kept]) for names in offerings.arrivals]
    for number, load in enumerate(loads):
        if load.offer < len(offerings.templates):
            yield load, _stand_in(f"for {number}"), offerings.templates[load.offer]
        else:
            yield load, next(free[load.offer - len(offerings.templates)]), None


def _nodes_to_keep(cluster: Cluster, pod_groups: PodGroups, offerings: Offerings, greedy: Option) -> set[str]:
    """Nodes that keep the pods which the greedy search gave them, since some of those must be just there."""
    together = {pod.key for sharers in pods_sharing_claims(cluster, pod_groups.pods).values() for pod in sharers}
    kept = set()
    for pod in pod_groups.pods:
        if (node := greedy.placed.get(pod.key)) is not None:
            drawn = any(term.attracts and not term.weight and term.topology_key == HOSTNAME for term in pod.shape.terms)
            settled = node not in greedy.nodes and (
                node not in offerings.offer_of or pod.pinned_to or _domain_keys(pod)
            )
            if drawn or settled or pod.key in together:
                kept.add(node)
    return kept


def _hard_spread_keys(pod: Pod) -> set[str]:
    constraints = pod.shape.spec.topology_spread_constraints
    return {each.topology_key for each in constraints if each.when_unsatisfiable == "DoNotSchedule"}


def _domain_keys(pod: Pod) -> list[str]:
    """Of its hard rules that reach across nodes."""
    if not (pod.shape.terms or pod.shape.spec.topology_spread_constraints):
        return []
    return sorted(
        (_hard_spread_keys(pod) | {term.topology_key for term in pod.shape.terms if not term.weight}) - {HOSTNAME}
    )


def _kinds(pod_groups: PodGroups, offerings: Offerings, greedy: Option, pods: list[Pod]) -> dict[_Kind, list[Pod]]:
    has_offer = np.asarray(offerings.suits.any(axis=1)).tolist()
    pods = [pod for pod in pods if has_offer[pod_groups.sort_of[pod.key]]]
    # Whether these can be placed depends on their peers, which only the engine knows.
    pods = [
        pod
        for pod in pods
        if pod.key in greedy.placed
        or not (_domain_keys(pod) or any(term.attracts and not term.weight for term in pod.shape.terms))
    ]
    scarce = any(pod.key not in greedy.placed for pod in pods)
    selecting = [term for term in dict.fromkeys(term for pod in pods for term in pod.shape.terms) if not term.weight]
    peers = _PeerKeys([term for term in selecting if term.topology_key != HOSTNAME])
    spread_marks: defaultdict[object, int] = defaultdict(count(-1, -1).__next__)  # the sorts' own marks count upward
    kinds = defaultdict(list)
    for pod in pods:
        template = greedy.nodes.get(greedy.placed.get(pod.key, ""))
        keys = sorted({*_domain_keys(pod), *peers.of(pod)})
        domains = tuple((key, template.labels.get(key)) for key in keys) if template else ()
        mark = spread_marks[pod.shape] if HOSTNAME in _hard_spread_keys(pod) else 0
        kinds[pod_groups.sort_of[pod.key], pod.shape.priority if scarce else 0, domains, mark].append(pod)
    return kinds


class _PeerKeys:
    """A pod that another's term selects must stay in its domain too."""

    def __init__(self, terms: list[Term]) -> None:
        self._index: SelectorIndex[Term] = SelectorIndex()
        for term in terms:
            self._index.add(term, term.query.selector, None)

    def of(self, pod: Pod) -> set[str]:
        return {term.topology_key for term in self._index.matching(pod.metadata.namespace, pod.metadata.labels)}


def _problem(pod_groups: PodGroups, offerings: Offerings, offers: Offers, kinds: dict[_Kind, list[Pod]]) -> Problem:
    sorts = [sort for sort, *_ in kinds]
    suits, marks = offerings.suits[sorts], []
    for number, (sort, _, domains, mark) in enumerate(kinds):
        if domains:
            within = [all(each.labels.get(key) == value for key, value in domains) for each in offerings.templates]
            suits[number] &= within + [False] * len(offerings.arrivals)
        own = pod_groups.sorts[sort].marks
        marks.append(Marks(own.bans | {mark}, own.bears | {mark}) if mark else own)
    rank = np.unique([priority for _, priority, *_ in kinds], return_inverse=True)[1]
    return Problem(
        offers, pod_groups.amounts[sorts], np.array([len(pods) for pods in kinds.values()]), suits, rank, marks
    )
