"""Tells when two pods must get the same answer from the spread and affinity rules."""

from collections.abc import Hashable

from berth.kube.selectors import matches
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.plugins.pod_topology_spread.filtering import hard_selectors


def pod_signature(state: CycleState) -> Hashable:
    """Holds what the pod's labels select and are selected by, since replicas differ in labels that no rule reads."""
    pod = state.pod
    return (
        pod.shape,
        pod.pinned_to,
        pod.requested_node,
        pod.nominated_node and pod.key,
        frozenset(term for term, _ in state.terms_against),
        tuple(state.cluster.pods.selects(term.query, pod) for term in pod.shape.terms),
        tuple((selector, matches(selector, pod.metadata.labels)) for selector in hard_selectors(state)),
    )
