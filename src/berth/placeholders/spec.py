"""Which nodes a placeholder pod asks for, and which existing nodes satisfy it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from berth.cluster.image_support import OS
from berth.cluster.state import Cluster
from berth.kube.objects.karpenter import GROUP as KARPENTER
from berth.kube.objects.karpenter import NODE_POOL_LABEL
from berth.kube.objects.meta import Labels
from berth.kube.objects.node import HOSTNAME, INSTANCE_TYPE, NOT_READY_TAINT, ZONE, Node, Toleration, untolerated
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_spec import PodSpec
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.kube.well_known import ATTACH_LIMIT_TAINT, is_leaving
from berth.nodegroups.offering import CAPACITY_TYPE
from berth.nodegroups.pool_labels import POOL_LABELS
from berth.nodegroups.template import Template

LABEL = "berth.dev/placeholder"
FOR_GROUP = "berth.dev/placeholder-for"  # an annotation, with the name of the node group
SELECTS = "berth.dev/placeholder-selects"  # an annotation, with the keys of its nodeSelector before admission added any

_EVERYTHING = (Toleration(operator="Exists"),)


@dataclass(frozen=True)
class PlaceholderSpec:
    """The scheduling fields of the placeholders for one kind of node. Two are equal if they ask for the same nodes."""

    group: str
    selector: tuple[tuple[str, str], ...]  # sorted
    tolerations: tuple[Toleration, ...] = field(default=(), compare=False)
    kept_off: frozenset[str] = field(default=frozenset(), compare=False)  # values of the hostname label

    @classmethod
    def of(cls, placeholder: Pod) -> Self:
        spec = placeholder.shape.spec
        affinity = spec.affinity.node_affinity if spec.affinity else None
        terms = [each.preference for each in affinity.preferred] if affinity else []
        terms += affinity.required.node_selector_terms if affinity and affinity.required else ()
        names = (name for term in terms for each in term.match_expressions for name in each.values)
        annotations = placeholder.metadata.annotations
        keys = annotations.get(SELECTS, "").split(",")
        selector = tuple(sorted(item for item in spec.node_selector.items() if item[0] in keys))
        return cls(annotations.get(FOR_GROUP, ""), selector, spec.tolerations, frozenset(names))

    @property
    def is_for_karpenter(self) -> bool:
        return any(key == NODE_POOL_LABEL for key, _ in self.selector)

    def selects(self, labels: Labels) -> bool:
        return all(labels.get(key) == value for key, value in self.selector)

    def may_select(self, labels: Labels) -> bool:
        """Whether no label contradicts it. An offering lacks those that a pool leaves open, and those of drivers."""
        return all(labels.get(key, value) == value for key, value in self.selector)

    def fits_on(self, node: Node) -> bool:
        """Whether an autoscaler would expect one such placeholder to go to the node."""
        labels = node.metadata.labels
        if not self.selects(labels) or labels.get(HOSTNAME) in self.kept_off:
            return False
        return not (node.spec.unschedulable or is_leaving(node) or untolerated(node.spec.taints, self.tolerations))

    def kept_off_all(self, nodes: Iterable[Node]) -> "PlaceholderSpec":
        labels = (node.metadata.labels for node in nodes)
        names = frozenset(each[HOSTNAME] for each in labels if HOSTNAME in each and self.selects(each))
        return PlaceholderSpec(self.group, self.selector, self.tolerations, names)


def spec_for(cluster: Cluster, template: Template, pods: list[Pod]) -> PlaceholderSpec:
    """The spec that asks for a node of this template to hold these pods.

    It selects as few labels as it can. A group may deliver another zone or type than its template has, and an
    autoscaler goes on adding nodes for a placeholder that those do not satisfy.
    """
    labels, declared = template.labels, template.group.spec.node_selector
    pool = {*POOL_LABELS, *(declared.match_labels if declared else ())} & labels.keys()
    keys = pool | {key for pod in pods for key in _selected_keys(cluster.as_filtered(pod).spec)}
    if not pool:
        keys |= {INSTANCE_TYPE, OS}
    if NODE_POOL_LABEL in pool:
        keys.add(INSTANCE_TYPE)  # or Karpenter would choose its cheapest, since a placeholder requests nothing
    if any(_is_tied_to_zone(cluster, pod) for pod in pods):
        keys.add(ZONE)
    selector = tuple(
        (key, labels[key]) for key in sorted(keys & labels.keys() - template.name_labels) if _may_select(key)
    )
    # Only a pool's label makes sure that tolerating everything brings no node of a dedicated pool.
    return PlaceholderSpec(template.group.name, selector, _EVERYTHING if pool else _tolerations(cluster, template))


def _may_select(key: str) -> bool:
    """Karpenter ignores a pod that selects any other label of its own."""
    return key in (NODE_POOL_LABEL, CAPACITY_TYPE) or not key.startswith(f"{KARPENTER}/")


def _selected_keys(spec: PodSpec) -> set[str]:
    """The node labels that decide where the pod may run, by its spec alone."""
    keys = set(spec.node_selector)
    keys.update(
        each.topology_key for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"
    )
    if affinity := spec.affinity:
        required = affinity.node_affinity.required if affinity.node_affinity else None
        for term in required.node_selector_terms if required else ():
            keys.update(each.key for each in term.match_expressions)
        for rules in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity)):
            keys.update(each.topology_key for each in rules.required)
    return keys


def _is_tied_to_zone(cluster: Cluster, pod: Pod) -> bool:
    """Whether a volume of the pod exists already, or can be provisioned only in some zones."""
    for claim in filter(None, (cluster.get(PersistentVolumeClaim, key) for key in pod.claim_keys)):
        storage_class = cluster.volumes.class_of(claim)
        if volume := cluster.volumes.volume_of(claim):
            if volume.spec.node_affinity or any("zone" in key for key in volume.metadata.labels):
                return True
        elif storage_class and storage_class.allowed_topologies:
            return True
    return False


def _tolerations(cluster: Cluster, template: Template) -> tuple[Toleration, ...]:
    """For the template's taints, and those that its node may have while it boots."""
    keys = [NOT_READY_TAINT, ATTACH_LIMIT_TAINT, *(f"{driver}/agent-not-ready" for driver in template.drivers.limits)]
    keys += [key for key in cluster.startup_taints if not key.endswith("/")]
    return (
        *(Toleration(each.key, "Equal", each.value, each.effect) for each in template.taints),
        *(Toleration(key, "Exists") for key in keys),
        Toleration(operator="Exists", effect="PreferNoSchedule"),
    )
