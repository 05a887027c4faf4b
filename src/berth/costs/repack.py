"""Asks the node-mix solver which new nodes, with the room on the nodes that stay, would hold some nodes' pods."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.autoscaler.scale_up.plan import Chooser
from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.autoscaler.scale_up.requirements import worth_probing
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.cluster.admission.workloads.replacement import renew_ephemeral_claims, replacement_for
from berth.cluster.state import Cluster
from berth.costs.nodes import CurrentNodes
from berth.disruption.placeholders import is_expendable
from berth.disruption.policy import pods_to_drain
from berth.kube.objects.node import CORDON, ZONE, Node
from berth.kube.objects.pod import Pod
from berth.kube.quantity import parse_quantity
from berth.nodegroups.group import Group
from berth.nodegroups.template import Template
from berth.progress import Progress, silent

Freed = Mapping[Group, Counter[str]]
_MOST_TRIES = 4


@dataclass
class Repacking:
    """Nodes to remove, and the nodes that their pods end on. It does not say how to get there."""

    remove: list[str]
    add: dict[str, Template] = field(default_factory=dict)
    placed: dict[str, str] = field(default_factory=dict)  # the node of each pod
    classes: dict[str, Hashable] = field(default_factory=dict)  # by pod; pods of one class can swap new nodes

    def saving(self, prices: Mapping[str, float]) -> float:
        return math.fsum(prices[name] for name in self.remove) - price_of_all(self.add.values())


def price_of_all(templates: Iterable[Template]) -> float:
    return math.fsum(each.price_per_hour or 0 for each in templates)


def repack(
    current: CurrentNodes, remove: list[str], freed: Freed, same_zone: bool, progress: Progress = silent
) -> Repacking | None:
    """The cheapest new nodes that are found for these nodes' pods. A node stays if one of its pods gets no place.

    With `same_zone` each pod stays in its zone. It leaves the cluster as it was.
    """
    for _ in range(_MOST_TRIES):
        if not remove:
            break
        with current.cluster.what_if():
            result, stuck = _try(current, remove, freed, same_zone, progress)
        if not stuck:
            return result
        remove = [name for name in remove if name not in stuck]
    return None


def _try(
    current: CurrentNodes, remove: list[str], freed: Freed, same_zone: bool, progress: Progress
) -> tuple[Repacking, set[str]]:
    cluster, result, stuck = current.cluster, Repacking(remove), set[str]()
    worth = math.fsum(current.prices[name] for name in remove)
    templates = list(filter(current.can_add, current.templates))
    # A node that is too dear still matters if its group is preferred, since a scale-up would choose it.
    lowest = min(
        (each.group.spec.priority for each in templates if (each.price_per_hour or 0) < worth), default=math.inf
    )
    templates = [each for each in templates if (each.price_per_hour or 0) < worth or each.group.spec.priority > lowest]
    # The nodes remain, as they do during a drain. Without them, topology spread would lose sight of their zones.
    _close(cluster, remove, cordon=True)
    _close(cluster, current.closed)
    for zone in sorted({current.zone_of(name) for name in remove}, key=str) if same_zone else [None]:
        names = [name for name in remove if not same_zone or current.zone_of(name) == zone]
        node_of = unbind_pods(current, names)
        others = [node for name, node in cluster.all(Node).items() if same_zone and current.zone_of(name) != zone]
        _close(cluster, [node.name for node in others])
        offered = [each for each in templates if not same_zone or each.labels.get(ZONE) == zone]
        plan = ScaleUpPlan(freed=freed)
        classes = choose_nodes(current, offered, [cluster.pending[key] for key in node_of], plan, progress)
        for node in others:
            cluster.upsert(node)
        result.add |= plan.new_nodes()
        result.placed |= plan.placed
        result.classes |= {key: (zone, number) for key, number in classes.items()}
        stuck |= {node for key, node in node_of.items() if key not in plan.placed}
    return result, stuck


def choose_nodes(
    current: CurrentNodes, templates: list[Template], pods: list[Pod], plan: ScaleUpPlan, progress: Progress = silent
) -> dict[str, int]:
    """Places the pending pods as a scale-up does, in the cluster and in `plan`. Returns their equivalence classes."""
    if not (templates and pods):
        return {}
    cluster, builder = current.cluster, current.builder
    pod_groups = PodGroups(cluster, builder, worth_probing(cluster, templates, pods), pods, plan, progress)
    Chooser(cluster, builder, pod_groups, plan, progress).choose(assessed=False)
    return pod_groups.class_of


def unbind_pods(current: CurrentNodes, nodes: Iterable[str]) -> dict[str, str]:
    """Turns the nodes' pods into their pending replacements. Returns the node that each of those came from."""
    cluster, node_of = current.cluster, {}
    for name in nodes:
        for pod in pods_to_drain(cluster, name):
            cluster.delete(Pod, pod.key)
            if not is_expendable(pod) and (replacement := replacement_for(cluster, pod)):
                if replacement.pod.volumes:
                    renew_ephemeral_claims(cluster, replacement.pod)
                cluster.upsert(current.systems.confined(replacement.pod))
                node_of[pod.key] = name
    return node_of


def _close(cluster: Cluster, names: Collection[str], cordon: bool = False) -> None:
    """Leaves the nodes no room, which keeps off even the pods that tolerate a cordon."""
    for node in filter(None, [cluster.get(Node, name) for name in sorted(names)]):
        spec = replace(node.spec, unschedulable=True, taints=(*node.spec.taints, CORDON)) if cordon else node.spec
        status = replace(node.status, allocatable=node.allocatable | {"pods": parse_quantity(0)})
        cluster.upsert(replace(node, spec=spec, status=status))
