"""Changes a cluster as if the blockers of an upgrade were mended, so that a plan can time the upgrade afterwards."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace as replace_settings
from itertools import takewhile

from msgspec.structs import replace

from berth.cluster.admission.workloads.in_order import earlier_pods
from berth.cluster.owners import owner_ref, replica_owner_ref
from berth.cluster.pdb_status import budgets_of, is_healthy, pods_under
from berth.cluster.state import Cluster
from berth.disruption.policy import pods_to_drain
from berth.kube.duration import format_duration
from berth.kube.objects.meta import ObjectMeta
from berth.kube.objects.node import HOSTNAME, Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import BudgetSpec, BudgetStatus, PodDisruptionBudget
from berth.kube.well_known import SAFE_TO_EVICT
from berth.progress import Progress
from berth.reason import Reason, counted, some_of
from berth.upgrade.context import RolloutContext
from berth.upgrade.node_copy import copy_drivers_and_daemons
from berth.upgrade.plan import settle
from berth.upgrade.platforms.updaters import Updater, find_updaters
from berth.upgrade.pools import find_pools
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.fastest import FASTEST
from berth.upgrade.verdicts import blockers_of

_KARPENTERS_DO_NOT = "karpenter.sh/do-not-"
_TOO_SLOW = "grace-period-too-long"
_MOST_ROUNDS = 4  # mending one blocker can uncover another
# For a reason's code: the change to the eviction policy that lifts it, and what that stands for.
_FORCED = ({"force": True}, "its data or its tie to the node is given up, as with --force")
_BY_POLICY: dict[str, tuple[dict[str, bool], str]] = {
    "bare-pod": ({"force": True}, "it may be evicted and lost"),
    "empty-dir": ({"keep_empty_dir": False}, "its emptyDir data may be lost"),
    **dict.fromkeys(("local-data", "local-volume", "local-storage", "names-its-node"), _FORCED),
}


def mend_blockers(
    cluster: Cluster, settings: Settings, platforms: Mapping[str, str], grace_period: float, progress: Progress
) -> tuple[Settings, list[Reason]]:
    """Changes the cluster. Returns the settings to plan with, and each assumption under its blocker's code.

    A blocker that has no plain mend stays, and the plan reports it as usual.
    """
    settle(cluster, progress)
    mender = _Mender(cluster, settings)
    for updater in find_updaters(cluster, find_pools(cluster, settings), settings, platforms, grace_period).values():
        mender.shorten_grace_periods(updater)
    for _ in range(_MOST_ROUNDS):
        if not mender.mend_what_blocks():
            break
        settle(cluster, progress)
    return mender.settings, list(mender.assumed.values())


class _Mender:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster, self.settings = cluster, settings
        self.assumed: dict[tuple[str, str | None], Reason] = {}
        self._mends: dict[str, Callable[[str, str], str | None]] = {
            "node-down": self._repair_node,
            "do-not-disrupt": self._remove_annotations,
            "no-room": self._add_room,
            "budget-allows-nothing": self._relax_budget,
            "budget-sync-failed": self._relax_budget,
            "pinned-past-budget": self._relax_budget_for_node,
            "budget-short-of-pods": self._repair_pods_of_budget,
            "budget-keeps-unready": self._repair_pods_of_budget,
            "budgets-overlap": self._keep_one_budget,
            "earlier-pod-not-ready": self._repair_earlier_pods,
        }

    def mend_what_blocks(self) -> bool:
        """False if there was nothing that it could mend."""
        context, known = RolloutContext(self._cluster, self.settings, FASTEST), len(self.assumed)
        self._pool_of, self._given_room = context.pool_of, set[str]()
        if self.settings.only is None:  # a node that is added for room needs no update
            self.settings = replace_settings(self.settings, only=frozenset(context.left))
        found = [(node, each) for node, reasons in blockers_of(context, context.left).items() for each in reasons]
        # A node that is repaired may be all the room that was lacking.
        repairs = [(node, each) for node, each in found if each.code == "node-down"]
        for node, reason in (
            repairs if any((each.code, each.object) not in self.assumed for _, each in repairs) else found
        ):
            if assumption := self._mend(node, reason):
                message = f"{reason.object}: {assumption}"
                self.assumed[reason.code, reason.object] = Reason(reason.code, message, reason.object, reason.fix)
        return len(self.assumed) > known

    def _mend(self, node: str, reason: Reason) -> str | None:
        if reason.code in _BY_POLICY:
            change, assumption = _BY_POLICY[reason.code]
            policy = replace_settings(self.settings.policy, **change)  # type: ignore[arg-type]
            self.settings = replace_settings(self.settings, policy=policy)
            return assumption
        mend = self._mends.get(reason.code)
        return mend(node, reason.object or "") if mend else None

    def _repair_node(self, name: str, _: str) -> str:
        node = self._cluster.all(Node)[name]
        taints = tuple(each for each in node.spec.taints if not each.key.startswith("node.kubernetes.io/"))
        conditions = tuple(replace(each, status="True") for each in node.status.conditions if each.type == "Ready")
        spec = replace(node.spec, unschedulable=False, taints=taints)
        self._cluster.upsert(replace(node, spec=spec, status=replace(node.status, conditions=conditions)))
        return "it is Ready and uncordoned"

    def _remove_annotations(self, node: str, ref: str) -> str:
        kind, _, key = ref.partition("/")
        found = self._cluster.all(Pod)[key] if kind == "Pod" else self._cluster.all(Node)[node]
        written = found.metadata.annotations.items()
        kept = {key: text for key, text in written if key != SAFE_TO_EVICT and not key.startswith(_KARPENTERS_DO_NOT)}
        self._cluster.upsert(replace(found, metadata=replace(found.metadata, annotations=kept)))
        return "its annotation against disruption is removed"

    def shorten_grace_periods(self, updater: Updater) -> None:
        """For an updater that fails when a drain takes too long."""
        cluster, limit = self._cluster, updater.settings.vendor.fails_after or math.inf
        for pod in (pod for node in updater.pool.targets for pod in pods_to_drain(cluster, node)):
            if pod.shape.grace_seconds > limit:
                seconds, ref = int(limit / 2), owner_ref(cluster, pod) or pod.ref
                spec = replace(pod.shape.spec, termination_grace_period_seconds=seconds)
                cluster.upsert(replace(pod, shape=pod.shape.with_spec(spec)))
                message = f"{ref}: its pods stop within {format_duration(seconds)}"
                self.assumed[_TOO_SLOW, ref] = Reason(_TOO_SLOW, message, ref, "Lower terminationGracePeriodSeconds.")

    def _add_room(self, name: str, _: str) -> str | None:
        """Adds one node like this one to its pool, with its drivers and its DaemonSet pods."""
        cluster, new = self._cluster, f"{name}-spare"
        if (pool := self._pool_of[name].name) in self._given_room or cluster.get(Node, new):
            return None
        self._given_room.add(pool)
        node = cluster.all(Node)[name]
        labels = node.metadata.labels | {HOSTNAME: new}
        cluster.upsert(replace(node, metadata=ObjectMeta(new, labels=labels)))
        copy_drivers_and_daemons(cluster, name, new, cluster.upsert)
        return f"a node like {name} is added to pool {pool}, to make room"

    def _budget(self, ref: str) -> PodDisruptionBudget | None:
        kind, _, key = ref.partition("/")
        return self._cluster.get(PodDisruptionBudget, key) if kind == "PodDisruptionBudget" else None

    def _relax_budget(self, _: str, ref: str, count: int = 1) -> str | None:
        if (budget := self._budget(ref)) is None:
            return None
        # A whole number for minAvailable needs no owner with a scale.
        least = max(sum(map(is_healthy, pods_under(self._cluster, budget))) - count, 0)
        spec = BudgetSpec(budget.spec.selector, min_available=least, unhealthy_pod_eviction_policy="AlwaysAllow")
        self._cluster.upsert(replace(budget, spec=spec, status=BudgetStatus()))
        return f"it lets {counted(count, 'pod')} be down at a time"

    def _relax_budget_for_node(self, _: str, ref: str) -> str | None:
        """Lets as many pods be down as any one node has, since those may have to go together."""
        pods = pods_under(self._cluster, budget) if (budget := self._budget(ref)) else []
        return self._relax_budget("", ref, max(Counter(pod.node_name for pod in pods).values(), default=1))

    def _repair_pods_of_budget(self, node: str, ref: str) -> str | None:
        pods = pods_under(self._cluster, budget) if (budget := self._budget(ref)) else []
        if any(self.assumed.get((code, ref)) for code in ("budget-short-of-pods", "budget-keeps-unready")):
            return None
        return self._repair(pods) or self._relax_budget(node, ref)

    def _repair_earlier_pods(self, node: str, ref: str) -> str | None:
        cluster = self._cluster
        own = (pod for pod in pods_to_drain(cluster, node) if replica_owner_ref(cluster, pod) == ref)
        earlier = (takewhile(bool, (cluster.get(Pod, key) for key in earlier_pods(cluster, pod))) for pod in own)
        return self._repair(list({pod.key: pod for pods in earlier for pod in pods if pod}.values()))

    def _repair(self, pods: list[Pod]) -> str | None:
        broken = [pod for pod in pods if pod.occupies_node and not (pod.ready or pod.terminating)]
        for pod in broken:
            self._cluster.upsert(replace(pod, phase="Running", ready=True, started=True, unready=None))
        names = some_of(sorted(pod.key for pod in broken))
        return None if not broken else f"pods {names} are repaired" if broken[1:] else f"pod {names} is repaired"

    def _keep_one_budget(self, _: str, ref: str) -> str | None:
        """Of the budgets that share a pod, the one with the most pods goes, as the likeliest to be too wide."""
        cluster = self._cluster
        pods = pods_under(cluster, budget) if (budget := self._budget(ref)) else []
        shared = {each.key: each for pod in pods if (own := budgets_of(cluster, pod))[1:] for each in own}
        widest = max(shared.values(), key=lambda each: (len(pods_under(cluster, each)), each.key), default=None)
        if widest is None or widest.ref != ref:
            return None
        cluster.delete(PodDisruptionBudget, widest.key)
        return "it is deleted, so that its pods have one budget"
