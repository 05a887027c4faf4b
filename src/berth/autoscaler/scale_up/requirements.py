"""Drops the offerings that no waiting pod could use, before a probe node is made for any of them."""

from berth.cluster.index.node_match import barring_taint
from berth.kube.objects.meta import Labels
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape
from berth.kube.quantity import scheduler_units
from berth.kube.selectors import matches
from berth.nodegroups.template import Template


def worth_probing(templates: list[Template], pods: list[Pod]) -> list[Template]:
    """The templates that meet some pod's node selector, node affinity, tolerations and requests.

    A template is also kept if it has real or upcoming nodes, which are modelled on it, or if it is its group's first,
    from which a pod is told why the group does not help.
    """
    shapes = list(dict.fromkeys(pod.shape for pod in pods))
    first = {template.group: template for template in reversed(templates)}
    requested = {offering for group in first for offering in group.upcoming.values()}
    return [
        each
        for each in templates
        if each.members or first[each.group] is each or each.offering in requested or _suits_any(each, shapes)
    ]


def _suits_any(template: Template, shapes: list[Shape]) -> bool:
    labels = template.labels_for("probe node")  # no real node's name has a space
    allocatable = scheduler_units(template.allocatable)
    return any(
        all(amount <= allocatable.get(name, 0) for name, amount in shape.requests.items())
        and _selects(shape, labels)
        and not barring_taint(template.taints, shape.spec.tolerations)
        for shape in shapes
    )


def _selects(shape: Shape, labels: Labels) -> bool:
    """Whether the pod's selector and required affinity accept the labels. `matchFields` is left to the engine."""
    required = shape.node_affinity.required
    return matches(shape.node_selector, labels) and (
        required is None or any(matches(term.match_expressions, labels) for term in required.node_selector_terms)
    )
