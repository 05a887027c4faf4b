"""Warnings about kinds that a dump may have left out, and about pods that Berth's rules may not apply to."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from berth.cluster.state import Cluster
from berth.kube.objects.kind_spec import api_group
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.storage import PersistentVolume, PersistentVolumeClaim
from berth.kube.objects.workloads import WORKLOAD_KINDS
from berth.kube.well_known import FARGATE_SCHEDULER
from berth.reason import Reason, counted, some_of

FETCH = "Fetch them with `kubectl get {} -A -o json > more.json`, and add `-f more.json`."
# GKE's are kube-scheduler with other scores. Fargate's pods have rules of their own in Berth.
_MODELLED_SCHEDULERS = frozenset(
    {
        "default-scheduler",
        "berth",
        "gke.io/default-scheduler",
        "gke.io/optimize-utilization-scheduler",
        FARGATE_SCHEDULER,
    }
)


def absent_kinds(cluster: Cluster, unlisted: Collection[str]) -> Iterator[Reason]:
    """Warns of those `unlisted` kinds that a dumped cluster is likely to have. Manifests alone get no warning."""
    if not (unlisted and any(node.admitted for node in cluster.all(Node).values())):
        return
    running = [  # one pod of each run
        pod.metadata
        for run in cluster.replica_runs()
        if (pod := next((each for each in run if each.node_name and each.admitted), None))
    ]
    if Pod.__name__ in unlisted and not any(pod.node_name for pod in cluster.all(Pod).values()):
        message = "The dump has nodes but no pods, so every node looks empty."
        yield Reason("kind-absent", message, Pod.__name__, FETCH.format("pods"))
    if running and PodDisruptionBudget.__name__ in unlisted:
        message = (
            "The dump has no PodDisruptionBudgets. If the cluster has some, they may refuse evictions planned here."
        )
        fix = f"{FETCH.format('pdb')} A `berth snapshot` also records that there are none."
        yield Reason("budgets-absent", message, PodDisruptionBudget.__name__, fix)
    claims = cluster.all(PersistentVolumeClaim).values()
    has_no_volumes = PersistentVolume.__name__ in unlisted and not cluster.all(PersistentVolume)
    if has_no_volumes and any(each.admitted and each.bound for each in claims):
        message = "The dump has bound claims but no PersistentVolumes, so Berth cannot place their pods."
        yield Reason("kind-absent", message, PersistentVolume.__name__, FETCH.format("pv"))
    owners = {(owner.api_version, owner.kind) for meta in running if (owner := meta.controller)}
    specs = {REGISTRY.get(api_group(version), kind) for version, kind in owners if kind in unlisted}
    if absent := sorted(each.display_resource for each in specs if each and each.type in WORKLOAD_KINDS):
        message = f"Pods belong to {', '.join(absent)}, but the dump has none, so their replica counts are unknown."
        yield Reason("kind-absent", message, fix=FETCH.format(",".join(absent)))


def for_no_evictions(warnings: list[Reason]) -> list[Reason]:
    """The warnings that still matter to an answer in which no pod is evicted."""
    return [each for each in warnings if each.code != "budgets-absent"]


def modelled_schedulers(cluster: Cluster) -> frozenset[str]:
    return _MODELLED_SCHEDULERS | {each.scheduler_name for each in cluster.scheduler_config.profiles}


def other_schedulers(cluster: Cluster) -> Iterator[Reason]:
    by_scheduler, modelled = defaultdict[str, list[Pod]](list), modelled_schedulers(cluster)
    for run in cluster.replica_runs():
        name = run[0].shape.spec.scheduler_name
        if name and name not in modelled and (active := [pod for pod in run if not (pod.finished or pod.terminating)]):
            by_scheduler[name] += active
    for name, pods in sorted(by_scheduler.items()):
        keys = [pod.key for pod in sorted(pods, key=lambda pod: (not pod.needs_node, pod.key))]
        message = (
            f"The scheduler {name} is named by {counted(len(pods), 'pod')}: {some_of(keys)}. "
            "Berth applies kube-scheduler's rules, and knows nothing of that one's queues, gangs or plugins."
        )
        fix = None if any(pod.node_name for pod in pods) else "Check that it runs: nothing else will bind these pods."
        yield Reason("other-scheduler", message, f"Pod/{keys[0]}", fix, names=tuple(keys))
