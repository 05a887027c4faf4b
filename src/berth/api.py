"""The Python API. `berth` exports these names; no call changes the `Snapshot` it is given, or the cluster."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from os import PathLike, fspath
from typing import Literal

from berth.autoscaler.plan import make_plan
from berth.autoscaler.result import Plan
from berth.autoscaler.scale_down.blockers import scale_down_policy
from berth.catalog.file import read_catalog
from berth.changes.read import read_change
from berth.changes.report import check_change
from berth.changes.result import CheckReport
from berth.cluster.input_gaps import for_no_evictions
from berth.cluster.load import newest_timestamp
from berth.cluster.prepare import cluster_from
from berth.cluster.scheduler_config import Scoring
from berth.config.input import Input
from berth.config.target import Management, Target
from berth.costs.assess import assess_cost
from berth.costs.result import CostReport
from berth.disruption.unreachable import unreachable_warnings
from berth.doctor.explain import explain_pod
from berth.errors import InputError
from berth.failures.result import WhatIfReport
from berth.failures.scenarios import play_losses
from berth.kube.read.files import sourced_documents
from berth.kube.read.inventory import Inventory
from berth.kube.read.scheduler_settings import scheduler_settings
from berth.kube.read.scope import Scope, Sourced
from berth.kube.read.sources import printable_path
from berth.progress import silent
from berth.reason import Reason
from berth.replica_capacity.report import count_capacity
from berth.replica_capacity.result import CapacityReport
from berth.scheduling.explain import Explanation
from berth.upgrade import plan as upgrading
from berth.upgrade.result import UpgradePlan
from berth.upgrade.settings import Caps, Settings, Times
from berth.upgrade.strategies.catalog import STRATEGIES

__all__ = [
    "CapacityReport",
    "CheckReport",
    "CostReport",
    "Explanation",
    "Plan",
    "Reason",
    "Snapshot",
    "UpgradePlan",
    "WhatIfReport",
    "capacity",
    "check",
    "cost",
    "explain",
    "load",
    "plan",
    "plan_upgrade",
    "what_if",
]


class Snapshot:
    """A cluster as `load` read it. Use it from one thread at a time."""

    def __init__(self, documents: Iterable[Sourced], inventory: Inventory, scope: Scope, read: Input) -> None:
        self._cluster, self.warnings = cluster_from(scope.apply(documents, inventory.warnings), inventory, scope)
        if path := read.settings.get("catalog"):
            self._cluster.catalog = read_catalog(str(path))
        self._namespace, self._read = scope.namespace, read
        self._workload_documents = inventory.workload_documents
        read.snapshot_of = inventory.snapshot_of
        self.now = newest_timestamp(self._cluster) if read.sources else datetime.now(UTC)

    def _input(self, **settings: object) -> Input:
        read = self._read
        own = Input(read.sources, read.context, read.settings | settings, read.snapshot_of)
        return own.with_scheduler(self._cluster.scheduler_summary)


def load(
    *paths: str | PathLike[str],
    kubeconfig: str | None = None,
    context: str | None = None,
    namespace: str | None = None,
    without: Sequence[str] = (),
    catalog: str | PathLike[str] | None = None,
    kubernetes_version: str | None = None,
    feature_gates: Mapping[str, bool] | None = None,
    scheduler_config: str | PathLike[str] | None = None,
) -> Snapshot:
    """Reads files and folders as `-f` does or, with none, the live cluster. Raises InputError or ClusterError.

    The arguments from `namespace` on are written as for the flags of the same names.
    """
    without = [without] if isinstance(without, str) else list(without)
    gates = [f"{name}={str(is_on).lower()}" for name, is_on in (feature_gates or {}).items()]
    config_path = None if scheduler_config is None else fspath(scheduler_config)
    inventory = Inventory(scheduler_settings(kubernetes_version, gates, config_path))
    scope, names = Scope(namespace, without), [fspath(path) for path in paths]
    read = Input(list(map(printable_path, names)), None, {"namespace": namespace, "without": without})
    read.settings["catalog"] = None if catalog is None else fspath(catalog)
    read.settings |= {"featureGates": gates, "schedulerConfig": config_path}
    if names:
        add_all = scope.applied_to(inventory.add_all)
        return Snapshot(sourced_documents(names, inventory, add_all=add_all), inventory, scope, read)
    from berth.runtime.client.credentials import find_context
    from berth.runtime.informer.listing import list_documents

    connection = find_context(Target(kubeconfig, context))
    documents = list_documents(connection, Management(), silent, inventory)
    read.context = connection.name
    return Snapshot((("the cluster", document) for document in documents), inventory, scope, read)


def plan(
    snapshot: Snapshot,
    *,
    scale_up: bool = True,
    scale_down: bool = False,
    scoring: Literal["spread", "pack"] = "spread",
) -> Plan:
    """Places pending pods, and plans the nodes to add or remove, as `berth plan` does."""
    with snapshot._cluster.what_if():
        unreachable = unreachable_warnings(snapshot._cluster)
        result = make_plan(
            snapshot._cluster, snapshot.now, Scoring(scoring), scale_up, shrink_below=1 if scale_down else None
        )
    result.warnings[:0] = unreachable
    result.input = snapshot._input(scoring=scoring, noScaleUp=not scale_up, scaleDown=scale_down)
    result.warnings[:0] = snapshot.warnings if scale_down or result.preemptions else for_no_evictions(snapshot.warnings)
    return result


def explain(snapshot: Snapshot, pod: str, *, scoring: Literal["spread", "pack"] = "spread") -> Explanation:
    """Gives each node's verdict on one pod, as `berth explain` does. Raises InputError if there is no such pod."""
    pod = f"{snapshot._namespace}/{pod}" if snapshot._namespace and "/" not in pod else pod
    result = explain_pod(snapshot._cluster, pod, Scoring(scoring), for_no_evictions(snapshot.warnings), snapshot.now)
    result.input = snapshot._input(scoring=scoring)
    return result


def capacity(snapshot: Snapshot, *workloads: str) -> CapacityReport:
    """Counts how many more replicas fit, as `berth capacity` does, with workloads written alike. Raises InputError."""
    result = count_capacity(snapshot._cluster, snapshot.now, workloads, snapshot._namespace)
    result.input = snapshot._input()
    result.warnings = list(dict.fromkeys(for_no_evictions(snapshot.warnings) + result.warnings))
    return result


def what_if(
    snapshot: Snapshot,
    *lose: str,
    lose_each: Literal["zone", "pool", "node"] | None = None,
    scale_up: bool = True,
    out_of_service: bool = False,
) -> WhatIfReport:
    """Plays the sudden loss of nodes as `berth what-if` does, each written as for --lose. Raises InputError."""
    if bool(lose) == bool(lose_each):
        raise InputError("Give either what to lose, or lose_each.")
    result = play_losses(snapshot._cluster, snapshot.now, lose, lose_each, scale_up, out_of_service)
    result.input = snapshot._input(
        lose=list(lose), loseEach=lose_each, noScaleUp=not scale_up, outOfService=out_of_service
    )
    result.warnings[:0] = for_no_evictions(snapshot.warnings)
    return result


def check(
    snapshot: Snapshot, *paths: str | PathLike[str], without: Sequence[str] = (), scale_up: bool = True
) -> CheckReport:
    """Says what applying `paths` and deleting `without` would bring, as `berth check` does. Raises InputError."""
    names, without = [fspath(path) for path in paths], [without] if isinstance(without, str) else list(without)
    change = read_change(names, snapshot._namespace, without)
    result = check_change(
        snapshot._cluster, snapshot._workload_documents, snapshot.warnings, change, snapshot.now, scale_up
    )
    result.input = snapshot._input(noScaleUp=not scale_up)
    result.change = list(map(printable_path, names))
    return result


def cost(
    snapshot: Snapshot,
    *,
    survive: Literal["zone"] | None = None,
    delete_emptydir_data: bool = False,
    start_first: bool = False,
) -> CostReport:
    """Prices the nodes, and finds steps to cheaper ones, as `berth cost` does. Raises InputError."""
    if survive not in (None, "zone"):
        raise InputError('survive: give "zone" or None.')
    policy = scale_down_policy(delete_emptydir_data, start_first)
    result = assess_cost(snapshot._cluster, snapshot.now, bool(survive), policy)
    result.input = snapshot._input(survive=survive, deleteEmptydirData=delete_emptydir_data, startFirst=start_first)
    result.warnings[:0] = snapshot.warnings
    return result


def plan_upgrade(
    snapshot: Snapshot,
    *,
    profiles: Sequence[str] = ("fastest",),
    pools: Sequence[str] = (),
    pool_label: str | None = None,
    max_unavailable: int | str | None = None,
    max_surge: int | str | None = None,
    node_time: timedelta = timedelta(seconds=Times.node),
    ready_time: timedelta = timedelta(seconds=Times.ready),
) -> UpgradePlan:
    """Plans a node upgrade as `berth upgrade plan` does, with caps written as for its flags. Raises InputError."""
    try:
        if not profiles or not STRATEGIES.keys() >= set(profiles):
            raise ValueError(f"profiles: choose from {', '.join(STRATEGIES)}")
        unavailable, surge = (Caps.parse([] if each is None else [str(each)]) for each in (max_unavailable, max_surge))
    except ValueError as error:
        raise InputError(str(error)) from None
    times, cluster = Times(node_time.total_seconds(), ready_time.total_seconds()), snapshot._cluster
    settings = Settings(
        start=snapshot.now,
        pools=tuple(pools),
        pool_label=pool_label,
        max_unavailable=unavailable,
        max_surge=surge,
        times=times,
    )
    with cluster.what_if():
        result = upgrading.plan_upgrade(cluster, settings, [STRATEGIES[name] for name in profiles], platforms={})
    result.input = snapshot._input(
        profile=list(profiles),
        pool=list(pools),
        poolLabel=pool_label,
        maxUnavailable=[] if max_unavailable is None else [str(max_unavailable)],
        maxSurge=[] if max_surge is None else [str(max_surge)],
        nodeTime=times.node,
        readyTime=times.ready,
    )
    result.warnings[:0] = snapshot.warnings
    return result
