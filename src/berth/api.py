"""The Python API. `berth` exports these names; no call changes the `Snapshot` it is given, or the cluster."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from os import PathLike, fspath
from typing import Literal

from berth.autoscaler.plan import make_plan
from berth.autoscaler.result import Plan
from berth.cluster.load import newest_timestamp
from berth.cluster.prepare import prepare_cluster
from berth.cluster.scheduler_config import Scoring
from berth.errors import InputError
from berth.kube.read.files import read_inventory
from berth.kube.read.inventory import Inventory
from berth.progress import silent
from berth.reason import Reason
from berth.scheduling import explain as explaining
from berth.scheduling.explain import Explanation
from berth.upgrade import plan as upgrading
from berth.upgrade.platforms import detect_platform
from berth.upgrade.result import UpgradePlan
from berth.upgrade.settings import Caps, Settings, Times
from berth.upgrade.strategies.catalog import STRATEGIES

__all__ = ["Explanation", "Plan", "Reason", "Snapshot", "UpgradePlan", "explain", "load", "plan", "plan_upgrade"]


class Snapshot:
    """A cluster as `load` read it. Use it from one thread at a time."""

    def __init__(self, inventory: Inventory, now: datetime | None) -> None:
        self._cluster, self.warnings = prepare_cluster(inventory)
        self.now = now or newest_timestamp(self._cluster)


def load(*paths: str | PathLike[str], kubeconfig: str | None = None, context: str | None = None) -> Snapshot:
    """Reads files and folders as `-f` does or, with none, the live cluster. Raises InputError or ClusterError."""
    if paths:
        return Snapshot(read_inventory([fspath(path) for path in paths]), None)
    from berth.config.target import Target
    from berth.runtime.informer.listing import read_live_inventory

    return Snapshot(read_live_inventory(Target(kubeconfig, context), silent), datetime.now(UTC))


def plan(
    snapshot: Snapshot,
    *,
    scale_up: bool = True,
    scale_down: bool = False,
    scoring: Literal["spread", "pack"] = "spread",
) -> Plan:
    """Places pending pods, and plans the nodes to add or remove, as `berth plan` does."""
    with snapshot._cluster.what_if():
        result = make_plan(
            snapshot._cluster, snapshot.now, Scoring(scoring), scale_up, shrink_below=1 if scale_down else None
        )
    result.warnings[:0] = snapshot.warnings
    return result


def explain(snapshot: Snapshot, pod: str, *, scoring: Literal["spread", "pack"] = "spread") -> Explanation:
    """Gives each node's verdict on one pod, as `berth explain` does. Raises InputError if there is no such pod."""
    return explaining.explain(snapshot._cluster, pod, Scoring(scoring), list(snapshot.warnings))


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
        result = upgrading.plan_upgrade(
            cluster, settings, [STRATEGIES[name] for name in profiles], detect_platform(cluster)
        )
    result.warnings[:0] = snapshot.warnings
    return result
