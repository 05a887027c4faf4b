"""Tells when two pods must get the same answer from the spread and affinity rules."""

from collections.abc import Hashable

from berth.kube.selectors import matches
from berth.scheduling.cycle_state import Attempt
from berth.scheduling.plugins.pod_topology_spread.filtering import hard_selectors


def likeness(attempt: Attempt) -> Hashable:
    """Holds what the pod's labels select and are selected by, since replicas differ in labels that no rule reads."""
    pod = attempt.pod
    return (
        pod.shape,
        pod.pinned_to,
        pod.requested_node,
        pod.nominated_node and pod.key,
        frozenset(term for term, _ in attempt.terms_against),
        tuple(attempt.cluster.pods.selects(term.query, pod) for term in pod.shape.terms),
        tuple((selector, matches(selector, pod.metadata.labels)) for selector in hard_selectors(attempt)),
    )
