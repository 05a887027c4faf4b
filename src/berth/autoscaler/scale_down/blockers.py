"""What keeps a node in the cluster, however much room there is elsewhere."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.disruption.pdb import PdbTracker
from berth.disruption.policy import DO_NOT_DISRUPT, SAFE_TO_EVICT, has_no_controller, must_leave
from berth.kube.duration import parse_duration
from berth.kube.objects.node import HOSTNAME, Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim
from berth.kube.well_known import HELD_BY, SCALE_DOWN_DISABLED, is_held_by_autoscaler, is_in_upgrade
from berth.nodegroups.group import Group
from berth.reason import Reason

_NODE_ANNOTATIONS = (SCALE_DOWN_DISABLED, DO_NOT_DISRUPT, "karpenter.sh/do-not-consolidate")
_POD_ANNOTATIONS = (
    (SAFE_TO_EVICT, "false"),
    (SAFE_TO_EVICT, "on-completion"),
    (DO_NOT_DISRUPT, "true"),
    ("karpenter.sh/do-not-evict", "true"),
)
_DISPOSABLE_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"


class ScaleDownBlockers:
    """For the cluster as it stands when this is made."""

    def __init__(self, cluster: Cluster, now: datetime) -> None:
        self._cluster, self._now = cluster, now
        self._pdbs = PdbTracker(cluster)
        self._promised = {
            claim.metadata.annotations.get(SELECTED_NODE): claim
            for claim in cluster.in_order(PersistentVolumeClaim)
            if not (claim.bound or claim.metadata.deletion_timestamp)
        }
        self._data = {host: volume for volume in cluster.in_order(PersistentVolume) for host in _hosts_named(volume)}

    def of_group(self, group: Group) -> Reason | None:
        if group.hold:
            return group.hold
        if cause := group.pool and group.pool.unsafe_to_shrink():
            return Reason("group-unsteady", f"no Machine of group {group.name} can be singled out: {cause}", group.ref)
        if upgrading := next(filter(is_in_upgrade, group.members), None):
            # The nodes that an upgrade has just emptied or added are the room for its next drain.
            return Reason("in-upgrade", f"group {group.name} is being upgraded", upgrading.ref)
        return None

    def of_node(self, node: Node) -> Iterator[Reason]:
        """Its pods' budgets aside."""
        annotations, labels = node.metadata.annotations, node.metadata.labels
        if node.is_control_plane:
            yield Reason("control-plane", "it is part of the control plane", node.ref)
        if not is_held_by_autoscaler(node):
            if node.spec.unschedulable or HELD_BY in annotations:
                yield Reason("node-cordoned", "someone else has cordoned it", node.ref)
            for key in _NODE_ANNOTATIONS:
                if annotations.get(key) == "true":
                    yield Reason("do-not-disrupt", f"it has {key}=true", node.ref, "Remove the annotation.")
        if claim := self._promised.get(node.name):
            message = f"claim {claim.key} waits for a volume to be made for it"
            yield Reason("claim-selects-node", message, claim.ref, f"If no pod needs it, remove its {SELECTED_NODE}.")
        if volume := self._data.get(node.name) or self._data.get(labels.get(HOSTNAME, "")):
            yield Reason("local-volume", f"it holds the data of claim {volume.claim_key}", volume.ref)
        for key in sorted(self._cluster.nominees.get(node.name, ())):
            yield Reason("node-needed", f"pod {key} is nominated for it", f"Pod/{key}")
        for pod in self._to_evict(node):
            yield from self._of_pod(pod)

    def budgets_on(self, node: Node) -> Iterator[Reason]:
        """A drain can wait for a budget, but none is begun on one that allows nothing now."""
        for pod in self._to_evict(node):
            for key in () if self._pdbs.may_evict(pod) else self._pdbs.of(pod):
                message = f"budget {key} does not allow the eviction of pod {pod.key}"
                yield Reason("budget-allows-nothing", message, f"PodDisruptionBudget/{key}")

    def _to_evict(self, node: Node) -> list[Pod]:
        pods = sorted(self._cluster.nodes.infos[node.name].pods.items())
        return [pod for _, pod in pods if must_leave(self._cluster, pod) and not pod.terminating]

    def _of_pod(self, pod: Pod) -> Iterator[Reason]:
        annotations = pod.metadata.annotations
        protecting = [key for key, value in _POD_ANNOTATIONS if annotations.get(key) == value]
        for key in protecting or ([DO_NOT_DISRUPT] if self._is_protected_for_now(pod) else []):
            fix = "Wait for it to finish, or remove the annotation."
            yield Reason("do-not-disrupt", f"pod {pod.key} has {key}={annotations[key]}", pod.ref, fix)
        if (owner := controller_of(self._cluster, pod)) and owner.spec.template.spec.node_name:
            yield Reason("pod-names-node", f"the template of pod {pod.key} sets nodeName", owner.ref)
        if annotations.get(SAFE_TO_EVICT) == "true":
            return
        fix = f"If it may be lost, annotate the pod with {SAFE_TO_EVICT}=true."
        if has_no_controller(pod):
            yield Reason("bare-pod", f"pod {pod.key} has no controller to bring it back", pod.ref, fix)
        disposable = {name.strip() for name in annotations.get(_DISPOSABLE_VOLUMES, "").split(",")}
        if kept := [name for name in pod.local_volumes if name not in disposable]:
            yield Reason("local-storage", f"pod {pod.key} has data on the node, in {', '.join(kept)}", pod.ref, fix)

    def _is_protected_for_now(self, pod: Pod) -> bool:
        """Karpenter's annotation may hold a duration, which runs from the pod's start."""
        try:
            protection = timedelta(seconds=parse_duration(pod.metadata.annotations.get(DO_NOT_DISRUPT, "0")))
        except (ValueError, OverflowError):
            return False
        return self._now - min(pod.start_time or self._now, self._now) < protection


def _hosts_named(volume: PersistentVolume) -> Iterator[str]:
    """Every value in a claimed volume's affinity, since each local driver has its own key for the node's name."""
    selector = volume.node_selector
    for term in selector.node_selector_terms if selector and volume.claim_key else ():
        for requirement in term.match_expressions + term.match_fields:
            yield from requirement.values if requirement.operator == "In" else ()
