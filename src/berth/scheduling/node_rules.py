"""Groups the pods that treat nodes alike, so that the rough choice can share its work among them.

A pod is plain if other pods affect it only by their requests: it has no volumes, host ports, devices, pod affinity or
spread constraints, and no other pod's affinity selects it.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from berth.cluster.index.columns import ALL_SPARE
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape
from berth.scheduling.framework import Filters, Plugin, PodTraits, Profile
from berth.scheduling.plugins.node_resources import NodeResourcesFit
from berth.scheduling.plugins.pod_topology_spread.plugin import PodTopologySpread
from berth.scheduling.plugins.resource_scores import ResourceScorer
from berth.scheduling.registry import profile_of


@dataclass(frozen=True, eq=False)
class NodeRules:
    """What pods share that treat nodes alike. Compared by identity, so that it is a cheap cache key."""

    is_plain: bool  # the filters read only the nodes themselves, and their free resources
    node_scorers: tuple[tuple[Plugin, int], ...]  # those that read only the nodes themselves
    packs: bool
    resource_weight: int
    beside_replica: int  # what a node loses for holding one


_rules: WeakKeyDictionary[Shape, dict[tuple[Profile, bool], NodeRules | None]] = WeakKeyDictionary()


def rules_if_plain(cluster: Cluster, pod: Pod) -> NodeRules | None:
    if pod.volumes or pod.refusal or pod.own_claims or cluster.nominees or pod.nominated_node:
        return None
    rules = rules_of(cluster, pod)
    return rules if rules and rules.is_plain and not cluster.occupancy.terms_selecting(pod) else None


def rules_of(cluster: Cluster, pod: Pod) -> NodeRules | None:
    """None if the pod needs every score."""
    if pod.pinned_to or pod.requested_node:
        return None
    key = profile_of(cluster, pod), bool(pod.volumes)
    try:
        return _rules[pod.shape][key]
    except KeyError:
        rules = _rules.setdefault(pod.shape, {})[key] = _work_out_rules(key[0], pod)
        return rules


def _work_out_rules(profile: Profile, pod: Pod) -> NodeRules | None:
    shape, active = pod.shape, profile.active_for(pod)
    constraints = shape.spec.topology_spread_constraints or profile.args.spread.default_constraints
    if any(term.weight for term in shape.terms) or any(c.when_unsatisfiable == "ScheduleAnyway" for c in constraints):
        return None
    traits = PodTraits(shape, bool(pod.volumes), False, profile.args)
    filters = (*active.pre_filters, *active.filters[Filters.BESIDES_REQUESTS], *active.reservers)
    filtered = tuple((plugin, plugin.node_rules(traits)) for plugin in filters)
    scored = ((plugin, weight, plugin.node_rules(traits)) for plugin, weight in active.scorers if not plugin.cross_node)
    return _shared_rules(
        profile,
        filtered if all(read is not None for _, read in filtered) else None,
        tuple(each for each in scored if each[2] is not None),
        spreads_by_default=not constraints and profile.args.spread.defaulting_type != "List",
    )


@lru_cache(maxsize=1024)
def _shared_rules(
    profile: Profile, filtered: Hashable, scored: tuple[tuple[Plugin, int, Hashable], ...], spreads_by_default: bool
) -> NodeRules | None:
    weights = {plugin.name: weight for plugin, weight in profile.weights.items()}
    scorer, resource_weight = ResourceScorer.of(profile.config, profile.args), weights.get(NodeResourcesFit.name, 0)
    if not (resource_weight and scorer.is_usual) or ALL_SPARE * sum(weights.values()) >= np.iinfo(np.int16).max:
        return None
    return NodeRules(
        is_plain=filtered is not None,
        node_scorers=tuple((plugin, weight) for plugin, weight, _ in scored),
        packs=scorer.strategy == "MostAllocated",
        resource_weight=resource_weight,
        # About what the default constraints take from a node that holds one of a few replicas.
        beside_replica=weights.get(PodTopologySpread.name, 0) * ALL_SPARE // 2 if spreads_by_default else 0,
    )
