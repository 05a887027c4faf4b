"""Decides which nodes the guard taints.

Refusing bindings is not enough: the scheduler would keep choosing the same empty node that cannot attach the volumes.
"""

from dataclasses import dataclass, field
from enum import IntEnum

from msgspec.structs import replace

from berth.cluster.admission.pods import PodAdmission
from berth.cluster.admission.workloads.daemons import daemon_prototype, wanted_on
from berth.cluster.index.arrays import Mask
from berth.cluster.state import Cluster
from berth.kube.objects.node import Node, Taint, Toleration, untolerated
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import DaemonSet
from berth.kube.well_known import ATTACH_LIMIT_TAINT
from berth.scheduling.engine import evaluate
from berth.scheduling.plugins.node_volume_limits import NodeVolumeLimits

DISCOURAGE = Taint("berth.dev/attach-limit", "PreferNoSchedule")
BAR = Taint(ATTACH_LIMIT_TAINT, "NoSchedule")
GUARD_TAINTS = (DISCOURAGE, BAR)


class Level(IntEnum):
    """How many of the guard's taints a node has. The names are the values of a metric's label."""

    NONE = 0
    DISCOURAGED = 1  # PreferNoSchedule
    BARRED = 2  # NoSchedule as well


def level_of(node: Node) -> Level:
    taints = node.spec.taints
    return Level.BARRED if BAR in taints else Level.DISCOURAGED if DISCOURAGE in taints else Level.NONE


@dataclass
class TaintPlan:
    """The taints that nodes should have now."""

    levels: list[tuple[Node, Level]] = field(default_factory=list)
    not_escalated: list[tuple[Node, str]] = field(default_factory=list)  # due for NoSchedule, with why not
    wake_at: float | None = None  # when the next node is due for NoSchedule


class TaintPlanner:
    """Remembers the refused bindings, and decides from them which taints each node should have."""

    def __init__(self, cluster: Cluster, escalate_after: float, max_escalated: int) -> None:
        self._cluster = cluster
        self._escalate_after = escalate_after
        self._max_escalated = max_escalated
        self._refused_pods: dict[str, str] = {}  # their UIDs
        self._refused_since: dict[str, float] = {}  # by node

    def refused(self, pod: Pod, node: str, now: float) -> None:
        self._refused_pods[pod.key] = pod.metadata.uid
        self._refused_since.setdefault(node, now)

    def decide(self, tainted: set[str], now: float) -> TaintPlan:
        """Plans the taints. `tainted` names the nodes that have them now, perhaps from an earlier leader."""
        plan, nodes = TaintPlan(), self._cluster.all(Node)
        since = {
            name: self._refused_since.get(name, now) for name in tainted | self._refused_since.keys() if name in nodes
        }
        unsafe, useful = self._unsafe_and_useful(bool(since))
        self._refused_since, due = {}, []
        for name in sorted(since, key=lambda name: (level_of(nodes[name]) != Level.BARRED, since[name], name)):
            node, row = nodes[name], self._cluster.nodes.infos[name].row
            if not unsafe[row]:
                plan.levels.append((node, Level.NONE))
                continue
            self._refused_since[name] = since[name]
            escalates_at = since[name] + self._escalate_after
            if level_of(node) != Level.BARRED and now < escalates_at:
                plan.wake_at = min(plan.wake_at or escalates_at, escalates_at)
            elif not useful[row]:
                due.append(node)
                continue
            plan.levels.append((node, Level.DISCOURAGED))
        self._escalate(due, plan)
        return plan

    def _unsafe_and_useful(self, needed: bool) -> tuple[Mask, Mask]:
        """The nodes that the guard would refuse to some pending pod, and those on which some pending pod fits."""
        cluster = self._cluster
        unsafe, useful = cluster.nodes.mask_of([]), cluster.nodes.mask_of([])
        refused = self._refused_pods = {
            key: uid
            for key, uid in self._refused_pods.items()
            if key in cluster.pending and cluster.pending[key].metadata.uid == uid
        }
        # A pod without volumes is never refused, but must not be shut out by the taint. One of each shape will do.
        unschedulable = {
            key if pod.volumes else pod.shape: pod
            for key, pod in cluster.pending.items()
            if key in refused or pod.unscheduled
        }
        for pod in unschedulable.values() if needed else ():
            fit = evaluate(cluster, _tolerating_the_guard(pod))
            slots, others = cluster.nodes.mask_of([]), cluster.nodes.mask_of([])
            for plugin, rejection in fit.rejections:
                (slots if isinstance(plugin, NodeVolumeLimits) else others)[rejection.nodes] = True
            # A pod that the taint itself keeps away is never refused, but is waiting all the same.
            unsafe |= slots if pod.key in refused else slots & ~others
            useful |= fit.feasible
        return unsafe, useful

    def _escalate(self, due: list[Node], plan: TaintPlan) -> None:
        daemons, barred = self._daemons_kept_off() if due else [], 0
        for node in due:
            row = self._cluster.nodes.infos[node.name].row
            obstacle = next((f"DaemonSet {key} does not tolerate {BAR.key}" for key, on in daemons if on[row]), None)
            if obstacle is None and barred >= self._max_escalated:
                obstacle = f"--max-escalated allows {self._max_escalated} such nodes"
            if obstacle:
                plan.not_escalated.append(
                    (node, f"Pods are refused here, but the node gets no NoSchedule taint: {obstacle}.")
                )
            barred += obstacle is None
            plan.levels.append((node, Level.DISCOURAGED if obstacle else Level.BARRED))

    def _daemons_kept_off(self) -> list[tuple[str, Mask]]:
        """The DaemonSets that do not tolerate the NoSchedule taint, each with the nodes that it should run on.

        A running pod counts too: once deleted it could not come back, and it may be the CSI driver's.
        """
        admission = PodAdmission(self._cluster)
        return [
            (found.key, wanted_on(self._cluster, _tolerating_the_guard(daemon_prototype(admission, found))))
            for found in self._cluster.in_order(DaemonSet)
            if untolerated([BAR], found.spec.template.spec.tolerations)
        ]


def _tolerating_the_guard(pod: Pod) -> Pod:
    spec = pod.shape.spec
    return replace(
        pod, shape=pod.shape.with_spec(replace(spec, tolerations=(*spec.tolerations, Toleration(BAR.key, "Exists"))))
    )
