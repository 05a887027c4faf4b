"""Selectors and tolerations evaluated over all nodes at once."""

from berth.cluster.index.arrays import Mask
from berth.cluster.index.node_table import NodeTable
from berth.kube.objects.node import Taint, Toleration, untolerated
from berth.kube.objects.shape import Shape
from berth.kube.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector


def match_labels(nodes: NodeTable, selector: Selector) -> Mask:
    mask = nodes.present.copy()
    for requirement in selector:
        mask &= _match_label(nodes, requirement)
    return mask


def match_term(nodes: NodeTable, term: NodeSelectorTerm) -> Mask:
    if not (term.match_expressions or term.match_fields):
        return nodes.mask_of([])
    mask = match_labels(nodes, term.match_expressions)
    for field in term.match_fields:
        named = nodes.named(*field.values) if field.key == "metadata.name" else nodes.mask_of([])
        mask &= named if field.operator == "In" else ~named
    return mask


def match_any_term(nodes: NodeTable, selector: NodeSelector | None) -> Mask:
    """The nodes that match any term of the selector. If it is None, every node matches."""

    def compute() -> Mask:
        if selector is None:
            return nodes.present.copy()
        mask = nodes.mask_of([])
        for term in selector.node_selector_terms:
            mask |= match_term(nodes, term)
        return mask

    return nodes.label_memo((match_any_term, selector), compute)


def selected(nodes: NodeTable, shape: Shape) -> Mask:
    """The nodes that match the pod's nodeSelector and its required node affinity."""
    selector, required = shape.node_selector, shape.node_affinity.required
    return nodes.label_memo(
        (selected, selector, required), lambda: match_labels(nodes, selector) & match_any_term(nodes, required)
    )


def tolerated(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.memo(
        (tolerated, tolerations), lambda: nodes.taints().where(lambda taints: not barring_taint(taints, tolerations))
    )


def barring_taint(taints: tuple[Taint, ...] | None, tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first NoSchedule or NoExecute taint that is not tolerated."""
    return next((taint for taint in untolerated(taints or (), tolerations) if taint.effect != "PreferNoSchedule"), None)


def _match_label(nodes: NodeTable, requirement: Requirement) -> Mask:
    label = nodes.label(requirement.key)
    match requirement.operator:
        case "In":
            return label.among(requirement.values)
        case "NotIn":
            return ~label.among(requirement.values)
        case "Exists":
            return label.codes > 0
        case "DoesNotExist":
            return label.among([None])
    return label.where(requirement.accepts)
