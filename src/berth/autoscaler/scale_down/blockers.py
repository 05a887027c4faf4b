"""Why scale-down keeps a node, however much room there is elsewhere."""

from collections.abc import Iterator

from msgspec.structs import replace

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import EvictionPolicy, Fate
from berth.disruption.simulate import possible_nodes
from berth.disruption.start_first_rules import StartFirstFor
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import SELECTED_NODE, PersistentVolumeClaim
from berth.kube.well_known import (
    SCALE_DOWN_DISABLED,
    is_in_upgrade,
    is_leaving,
    is_owned_by_autoscaler,
    is_set_by_user,
    termination_taint,
)
from berth.nodegroups.group import Group
from berth.reason import Reason
from berth.scheduling.engine import evaluate

_SCALE_DOWN_ANNOTATIONS = (SCALE_DOWN_DISABLED, "karpenter.sh/do-not-consolidate")
# Scale-down was released with its own codes for these two.
_CODES = {"local-data": "local-volume", "names-its-node": "pod-names-node"}


def scale_down_policy(delete_empty_dir: bool = False, start_first: bool = False) -> EvictionPolicy:
    scope = StartFirstFor.ALL if start_first else StartFirstFor.ANNOTATED
    return EvictionPolicy(keep_empty_dir_on_disk=not delete_empty_dir, lose_expendable=True, start_first=scope)


class ScaleDownBlockers:
    """The eviction policy's blockers, and those that apply only because scale-down can wait.

    It judges the cluster as that stands when this is made, and has the simulator read every budget before pods move.
    """

    def __init__(self, simulator: DrainSimulator, runs: list[list[Pod]]) -> None:
        """`runs` are the cluster's `eviction_runs`."""
        self._simulator = simulator
        cluster = self.cluster = simulator.cluster
        pdbs = simulator.pdbs
        held = (pod.node_name for run in runs if not pdbs.lets_any_go(pdbs.of(run[0])) for pod in run)
        # No pod keeps any other node, so only these nodes' pods are read one by one.
        self._doubted = simulator.nodes_in_doubt(runs, Fate.DELETED).union(held)
        simulator.read_before_moving(self._doubted)
        self._selecting = {
            claim.metadata.annotations.get(SELECTED_NODE): claim
            for claim in cluster.in_order(PersistentVolumeClaim)
            if not (claim.bound or claim.metadata.deletion_timestamp)
        }

    def of_group(self, group: Group) -> Reason | None:
        if group.scaling_blocker:
            return group.scaling_blocker
        if cause := group.shrink_blocker:
            return Reason("group-unsteady", f"group {group.name} cannot be scaled down safely: {cause}", group.ref)
        if upgrading := next(filter(is_in_upgrade, group.members), None):
            # The nodes that an upgrade has just emptied or added are the room for its next drain.
            return Reason("in-upgrade", f"group {group.name} is being upgraded", upgrading.ref)
        return None

    def of_node(self, node: Node) -> Iterator[Reason]:
        """Why the node must stay, apart from PodDisruptionBudgets."""
        if node.is_control_plane:
            yield Reason("control-plane", "it is part of the control plane", node.ref)
        if (taint := termination_taint(node)) and not is_owned_by_autoscaler(node):
            yield Reason("node-cordoned", f"its taint {taint.key} says that it is being taken away", node.ref)
        elif node.spec.unschedulable and not is_owned_by_autoscaler(node):
            yield Reason("node-cordoned", "someone else has cordoned it", node.ref)
        elif is_leaving(node) and not is_owned_by_autoscaler(node):
            yield Reason("node-cordoned", "another autoscaler is removing it", node.ref)
        for key in _SCALE_DOWN_ANNOTATIONS:
            if is_set_by_user(node, key):
                yield Reason("do-not-disrupt", f"it has {key}=true", node.ref, "Remove the annotation.")
        if claim := self._selecting.get(node.name):
            message = f"claim {claim.key} waits for a volume to be made for it"
            yield Reason("claim-selects-node", message, claim.ref, f"If no pod needs it, remove its {SELECTED_NODE}.")
        for key in sorted(self.cluster.nominees.get(node.name, ())):
            yield Reason("node-needed", f"pod {key} is nominated for it", f"Pod/{key}")
        for reason in self._simulator.policy_blockers(node.name, Fate.DELETED) if node.name in self._doubted else ():
            yield replace(reason, code=_CODES[reason.code], fix=None) if reason.code in _CODES else reason

    def budgets_on(self, node: Node) -> Iterator[Reason]:
        """The PodDisruptionBudgets that allow no eviction from the node now. Scale-down does not wait for them."""
        pdbs, start_first = self._simulator.pdbs, self._simulator.start_first
        for pod in self._simulator.to_evict(node.name).pods if node.name in self._doubted else ():
            if pdbs.may_evict(pod) or (start_first.applies(pod) and start_first.may_release_now(pod)):
                continue
            fix = "If two copies may run at once, use --start-first." if start_first.would_help(pod) else None
            for key in pdbs.of(pod):
                message = f"budget {key} does not allow the eviction of pod {pod.key}"
                yield Reason("budget-allows-nothing", message, f"PodDisruptionBudget/{key}", fix)
            if refusal := start_first.refusal(pod):
                yield refusal

    def upgrade_destinations(self, names: list[str]) -> dict[str, Reason]:
        """Those of the nodes that could take a pod which an upgrade has yet to evict, from whichever pool."""
        cluster, found = self.cluster, dict[str, Reason]()
        upgrading = filter(is_in_upgrade, cluster.in_order(Node) if names else ())
        pods = (pod for node in upgrading for pod in self._simulator.to_evict(node.name).pods)
        unexplained = cluster.nodes.named(*names)
        for pod in {(pod.shape, *pod.claim_keys): pod for pod in pods}.values():
            if unexplained.any() and (replacement := replacement_for(cluster, pod)):
                with cluster.what_if():
                    cluster.delete(Pod, pod.key)
                    (rows,) = (possible_nodes(evaluate(cluster, replacement.pod)) & unexplained).nonzero()
                unexplained[rows] = False
                reason = Reason("in-upgrade", f"an upgrade may move pod {pod.key} to it", f"Node/{pod.node_name}")
                found |= {info.name: reason for info in cluster.nodes.each(rows)}
        return found
