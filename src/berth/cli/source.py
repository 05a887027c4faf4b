"""Reads a command's input, from files or from a live cluster."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

import typer

from berth.cli.scheduler_flags import scheduler_settings_from
from berth.cluster.load import newest_timestamp
from berth.cluster.prepare import cluster_from
from berth.cluster.scheduler_config import SchedulerConfig
from berth.cluster.scheduler_detection import detect_version
from berth.cluster.state import Cluster
from berth.config.input import Input
from berth.config.scheduler import SchedulerSettings, SchedulerSummary
from berth.config.target import Management, Target
from berth.kube.objects.kind_spec import Reader
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.read.files import sourced_documents
from berth.kube.read.inventory import Inventory
from berth.kube.read.scope import AddAll, Scope, Sourced
from berth.kube.read.sources import printable_path
from berth.progress import Progress, silent
from berth.reason import Reason

if TYPE_CHECKING:
    from berth.fleet.hub import Hub
    from berth.fleet.members import Member
    from berth.runtime.client.kubeconfig import Context

# They say where to read, connect or print. --exec is a shell command, which may hold a token.
_NOT_SETTINGS = ("--filename", "--output", "--kubeconfig", "--context", "--management-kubeconfig", "--exec", "--yes")


class Source:
    """Where a command reads its objects: the files, or else the live cluster."""

    def __init__(
        self,
        files: list[str] | None,
        target: Target | None = None,
        scope: Scope | None = None,
        management: Management | None = None,
        catalog: str | None = None,
        scheduler: SchedulerSettings | None = None,
    ) -> None:
        self.scheduler_flags = scheduler or SchedulerSettings()
        self._scheduler: SchedulerSummary | None = None
        self._pods_read = Inventory()
        self._catalog = None
        if catalog is not None:
            from berth.catalog.file import read_catalog  # it imports PyYAML

            self._catalog = read_catalog(catalog)
        self._files, self._target = files or [], target or Target()
        self._scope, self._management = scope or Scope(), management or Management()
        self._snapshot_of: list[str] = []
        self.workload_documents: dict[str, Sourced] = {}  # known once the cluster is read with `keeps_documents`

    @classmethod
    def of(cls, call: typer.Context, management: Management | None = None) -> "Source":
        """From a command's `files`, `kubeconfig`, `context`, `namespace` and `without`, and its optional flags."""
        flags = call.params
        target, scope = Target(flags["kubeconfig"], flags["context"]), Scope(flags["namespace"], flags["without"] or ())
        return cls(
            list(flags["files"] or ()), target, scope, management, flags.get("catalog"), scheduler_settings_from(flags)
        )

    @cached_property
    def _context(self) -> "Context":
        from berth.runtime.client.credentials import find_context  # files need none of the network libraries

        return find_context(self._target)

    def describe(self, call: typer.Context) -> Input:
        """The `input` of the command's result."""
        settings = {}
        for flag in call.command.params:
            name = max(flag.opts, key=len)
            if name.startswith("--") and name not in _NOT_SETTINGS and flag.name in call.params:
                first, *rest = name.removeprefix("--").split("-")
                value = call.params[flag.name]
                settings[first + "".join(map(str.title, rest))] = _plain(value)
        context = None if self._files else self._context.name
        return Input(list(map(printable_path, self._files)), context, settings, self._snapshot_of).with_scheduler(
            self._scheduler
        )

    def documents(
        self,
        inventory: Inventory,
        progress: Progress = silent,
        kinds: Sequence[type[KubeObject]] = (),
        add_all: AddAll | None = None,
    ) -> Iterable[Sourced]:
        """The documents, or only those of `kinds` if they are live. It adds warnings to `inventory` as it goes."""
        if self._files:
            self._snapshot_of = inventory.snapshot_of
            add_all = add_all and self._scope.applied_to(add_all)
            return self._scope.apply(sourced_documents(self._files, inventory, progress, add_all), inventory.warnings)
        from berth.runtime.informer.listing import list_documents

        documents = list_documents(self._context, self._management, progress, inventory, kinds)
        return self._scope.apply((("the cluster", document) for document in documents), inventory.warnings)

    def read_cluster(
        self, progress: Progress = silent, others: list[Sourced] | None = None, keeps_documents: bool = False
    ) -> tuple[Cluster, list[Reason]]:
        with _collector_paused():
            inventory = Inventory(self.scheduler_flags, keeps_documents)
            self.workload_documents = inventory.workload_documents
            documents = self.documents(inventory, progress, add_all=inventory.add_all)
            cluster, warnings = cluster_from(documents, inventory, self._scope, others, progress)
        progress("Working out the answer", 0, None)
        cluster.catalog, self._scheduler = self._catalog, cluster.scheduler_summary
        return cluster, warnings

    def time_of(self, cluster: Cluster) -> datetime:
        """The present, or for files the time at which they were dumped."""
        return newest_timestamp(cluster) if self._files else datetime.now(UTC)

    def read_pod_documents(
        self, progress: Progress, add_all: AddAll | None = None
    ) -> tuple[Iterable[Sourced], list[Reason]]:
        """Reads pods, workloads and the objects that give them defaults. Warnings are added as documents are read."""
        inventory, kinds = self._pods_read, REGISTRY.listed_by(Reader.LIMITS_COMMAND)
        return self.documents(inventory, progress, kinds, add_all), inventory.warnings

    def version_of_pods(self, others: Inventory) -> tuple[SchedulerConfig, list[Reason]]:
        """The version and gates of what `read_pod_documents` has read. `others` has the nodes among those documents."""
        read = self._pods_read
        config, self._scheduler, warnings = detect_version(
            others.of, read.scheduler, read.version_from, self.scheduler_flags
        )
        return config, warnings

    def read_hub(
        self, namespaces: tuple[str, str], allows_exec: bool, given: set[str], progress: Progress = silent
    ) -> tuple["Hub", dict[str, "Member"], list[Reason]]:
        """Reads the hub and its member clusters. `namespaces` are those of the members and of the FleetDecisions."""
        from berth.fleet.hub import hub_from
        from berth.fleet.members import find_members
        from berth.fleet.placer import geography_of

        inventory = Inventory()
        warnings = inventory.warnings
        if self._files:
            hub = hub_from(self.documents(inventory, progress), *namespaces)
            return hub, find_members(hub, geography_of(hub), warnings), warnings
        from berth.fleet.live.survey import read_fleet
        from berth.runtime.process import run_plainly

        reading = read_fleet(self._context, namespaces, allows_exec, given, self.scheduler_flags, warnings)
        return *run_plainly(reading), warnings

    def read_cluster_and_hub(
        self, progress: Progress, namespaces: tuple[str, str]
    ) -> tuple[Cluster, "Hub | None", list[Reason]]:
        """Reads a cluster, and also reads it as a placement hub. The hub is None unless there are FleetWorkloads."""
        from berth.doctor.silence import unread_silences
        from berth.fleet.hub import hub_from

        if not self._files:
            from berth.fleet.live.survey import read_hub_if_any
            from berth.runtime.process import run_plainly

            cluster, warnings = self.read_cluster(progress)
            return cluster, run_plainly(read_hub_if_any(self._context, namespaces, warnings)), warnings
        others: list[Sourced] = []
        cluster, warnings = self.read_cluster(progress, others)
        warnings += unread_silences(others)
        is_hub = any(document.kind == "FleetWorkload" for _, document in others)
        return cluster, hub_from(others, *namespaces) if is_hub else None, warnings


def _plain(value: object) -> object:
    """A flag's value as JSON can hold it."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, datetime):
        return value.isoformat()
    return value if value is None or isinstance(value, bool | int | float) else printable_path(str(value))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector. Loading makes no garbage, and a collection over a large cluster takes seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
