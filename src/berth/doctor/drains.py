"""Finds what would keep an upgrade in place from draining nodes. Budgets that refuse evictions have their own check."""

from collections import defaultdict
from collections.abc import Iterator

from berth.cluster.admission.quota_replacement import replacement_blocker
from berth.cluster.pdb_status import pods_under
from berth.cluster.state import Cluster
from berth.disruption.eviction_runs import eviction_runs
from berth.disruption.policy import Fate, pods_to_drain
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity, workload_ref
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.reason import Patch, Reason, counted
from berth.upgrade.context import RolloutContext
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.fastest import FASTEST
from berth.upgrade.verdicts import blockers_of

_ADD_ROOM = (
    "Add a node that suits it before the drain, as an upgrade with a surge does. Otherwise the pod is down "
    "until its node is back or an autoscaler has added one."
)


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    upgrade = RolloutContext(cluster, Settings(start=check_context.now), FASTEST)
    by_cause: defaultdict[tuple[str, str, Patch | None], list[tuple[str, Reason]]] = defaultdict(list)
    names = [name for name in upgrade.left if check_context.nodes is None or name in check_context.nodes]
    if check_context.nodes is None:
        names = _may_be_blocked(upgrade, names)
    for node, reasons in blockers_of(upgrade, names).items():
        for reason in (each for each in reasons if not each.code.startswith(("budget-", "budgets-"))):
            pod = _pod_of(cluster, reason)
            cause = workload_ref(cluster, pod) if pod else reason.object or f"Node/{node}"
            by_cause[cause, reason.code, reason.patch].append((node, reason))
    for (cause, code, patch), blocked in by_cause.items():
        (node, first), nodes = blocked[0], {node for node, _ in blocked}
        subject = counted(len(nodes), "node") if len(nodes) > 1 else f"Node {node}"
        others = len({reason.object for _, reason in blocked}) - 1
        more = f" The same goes for {counted(others, 'other pod')}." if others else ""
        message = f"{subject} cannot drain: {first.message.rstrip('.')}.{more}"
        severity = Severity.INFO if code == "do-not-disrupt" else Severity.WARNING
        fix = _ADD_ROOM if code == "no-room" else first.fix or "See `berth upgrade plan`."
        finding = Finding("node-cannot-drain", severity, f"Node/{node}", message, fix, patch, cause)
        pods = (pod for node, reason in blocked for pod in _pods_concerned(cluster, node, reason))
        yield finding.affecting(cluster, pods, (f"Node/{node}" for node in nodes))


def _may_be_blocked(upgrade: RolloutContext, names: list[str]) -> list[str]:
    """Leaves out most of the nodes that nothing but a budget blocks. It judges each workload once, and not each pod."""
    cluster, simulator = upgrade.cluster, upgrade.simulator
    runs = eviction_runs(cluster)
    doubted = simulator.nodes_in_doubt(runs, Fate.REBOOTED).union(upgrade.down)
    for run in runs:
        if run[0].keeps_its_name and upgrade.availability.order_blockers(run):
            doubted.update(pod.node_name for pod in run)
    simulator.start_first.read()
    others = [name for name in names if name not in doubted]  # start-first has read the budgets of their pods
    with cluster.what_if():
        doubted |= upgrade.reserve().nodes_in_doubt(others, runs)
    return [
        name
        for name in names
        if name in doubted or upgrade.settings.fate(upgrade.left[name].max_surge) is not Fate.REBOOTED
    ]


def _pod_of(cluster: Cluster, reason: Reason) -> Pod | None:
    kind, _, key = (reason.object or "").partition("/")
    return cluster.get(Pod, key) if kind == "Pod" else None


def _pods_concerned(cluster: Cluster, node: str, reason: Reason) -> list[Pod]:
    """The pod that the reason names, or those on the node that its budget or quota holds, or else all to evict."""
    if pod := _pod_of(cluster, reason):
        return [pod]
    if budget := cluster.get(PodDisruptionBudget, (reason.object or "").removeprefix("PodDisruptionBudget/")):
        return [pod for pod in pods_under(cluster, budget) if pod.node_name == node]
    pods = pods_to_drain(cluster, node)
    if reason.code == "quota-refuses-replacement":
        return [pod for pod in pods if (why := replacement_blocker(cluster, pod)) and why.object == reason.object]
    return pods
