"""berth run"""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, ClassVar

import typer

from berth.cli.fleet_flags import FLEET_NAMESPACE, AllowExec, DecisionNamespace, FleetNamespace
from berth.cli.help_sections import CommandWithSections
from berth.cli.options import (
    CatalogFile,
    Context,
    Kubeconfig,
    MetricsListen,
    Score,
    ScoringName,
    address,
    duration,
    written,
)
from berth.cli.scale_flags import (
    Below,
    Caps,
    ClusterName,
    DeleteEmptyDir,
    MachineNamespaces,
    ManagementContext,
    ManagementKubeconfig,
    StartupTaints,
    caps_from,
    management_from,
    startup_taints_from,
)
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile, scheduler_settings_from
from berth.errors import InputError

if TYPE_CHECKING:
    from berth.config.run import Webhook

_CONTROLLERS = ("scheduler", "guard", "autoscaler", "limits", "placement", "start-first", "placeholders")


class GuardMode(StrEnum):
    ENFORCE = "enforce"
    AUDIT = "audit"


class LimitsMode(StrEnum):
    AUTO = "auto"
    NATIVE = "native"
    AGENT = "agent"


class RunCommand(CommandWithSections):
    headings: ClassVar = {
        "kubernetes_version": "The cluster's scheduling rules",
        "scheduler_name": "Scheduler (the autoscaler follows --scoring too)",
        "listen": "Webhooks (guard and limits)",
        "guard_mode": "Guard",
        "limits_mode": "Limits",
        "dry_run": "Autoscaler",
        "scan_interval": "Autoscaler and placeholders",
        "max_placeholders": "Placeholders",
        "start_first": "Start-first",
        "catalog": "Node groups (autoscaler, placeholders and start-first)",
        "fleet_namespace": "Placement",
    }


def run(
    call: typer.Context,
    controllers: Annotated[
        str, typer.Option(metavar="LIST", help=f"The controllers to run, comma-separated: {', '.join(_CONTROLLERS)}.")
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "-n",
            "--namespace",
            metavar="NAME",
            help="The namespace of the leader election Leases. Defaults to the context's.",
        ),
    ] = None,
    no_leader_elect: Annotated[
        bool, typer.Option("--no-leader-elect", help="Run without leader election. Safe with one replica only.")
    ] = False,
    metrics_listen: MetricsListen = "127.0.0.1:0",
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    scheduler_name: Annotated[
        str, typer.Option(metavar="NAME", help="Schedule the pods that have this spec.schedulerName.")
    ] = "berth",
    scoring: Score = ScoringName.SPREAD,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Where to serve the guard's and the limits webhooks. The host defaults to loopback.",
        ),
    ] = None,
    tls_cert: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The webhooks' TLS certificate. It is reloaded when the file changes."),
    ] = None,
    tls_key: Annotated[str | None, typer.Option(metavar="FILE", help="The private key of --tls-cert.")] = None,
    guard_mode: Annotated[
        GuardMode,
        typer.Option(help="Refuse bindings to a node with no CSI driver or no free attach slot, or only report them."),
    ] = GuardMode.ENFORCE,
    escalate_after: Annotated[
        float, duration("How long bindings to a node are refused before the node gets a NoSchedule taint.")
    ] = written("30s"),
    driver_timeout: Annotated[
        float, duration("How long a node whose CSI driver is late is spared the NoSchedule taint.")
    ] = written("10m"),
    max_escalated: Annotated[
        int, typer.Option(min=0, help="The most nodes that may have the guard's NoSchedule taint at once.")
    ] = 20,
    rescue: Annotated[
        bool,
        typer.Option("--rescue", help="Evict pods whose volumes cannot attach, if a controller will recreate them."),
    ] = False,
    rescue_after: Annotated[float, duration("How long a pod is stuck before --rescue evicts it.")] = written("5m"),
    rescue_interval: Annotated[float, duration("The least time between two evictions by --rescue.")] = written("5s"),
    limits_mode: Annotated[
        LimitsMode,
        typer.Option(
            help="How to enforce: native writes spec.resources, which rules out in-place resize on 1.34; "
            "agent leaves pods to the node agent; auto uses native where the cluster supports it."
        ),
    ] = LimitsMode.AUTO,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Log what the autoscaler would do, and write nothing.")
    ] = False,
    take_over: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUP",
            help="Scale this node group even if another autoscaler seems to manage it. * is every group.",
        ),
    ] = None,
    caps: Caps = None,
    provision_timeout: Annotated[
        float, duration("How long to wait for a requested node before cancelling the request.")
    ] = written("15m"),
    no_scale_down: Annotated[bool, typer.Option("--no-scale-down", help="Add nodes, but never remove any.")] = False,
    scale_down_after: Annotated[
        float, duration("How long a node must be unneeded before it is drained and removed.")
    ] = written("10m"),
    below: Below = 100,
    delete_empty_dir: DeleteEmptyDir = False,
    replace_nodes: Annotated[
        bool, typer.Option("--replace-nodes", help="Replace nodes with cheaper ones, one at a time.")
    ] = False,
    replace_min_saving: Annotated[
        int,
        typer.Option(min=1, max=100, metavar="PERCENT", help="The least share of its price to replace a node for."),
    ] = 10,
    max_drains: Annotated[int, typer.Option(min=0, help="The most non-empty nodes to drain at once.")] = 2,
    drain_timeout: Annotated[
        float, duration("How long a drain may take before it is cancelled and the node uncordoned.")
    ] = written("15m"),
    scan_interval: Annotated[float, duration("The longest time between two checks of the cluster.")] = written("10s"),
    batch_window: Annotated[
        float, duration("Add nodes once no new pod has become unschedulable for this long.")
    ] = written("2s"),
    back_off: Annotated[float, duration("The initial backoff of a node group that fails to provide a node.")] = written(
        "5m"
    ),
    startup_taints: StartupTaints = None,
    max_placeholders: Annotated[
        int, typer.Option(min=1, help="The most placeholder pods at once. Each stands for one node.")
    ] = 50,
    placeholder_timeout: Annotated[
        float, duration("How long placeholders' nodes may take to report their CSI drivers.")
    ] = written("15m"),
    placeholder_namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where to create the pods. Defaults to --namespace.")
    ] = None,
    placeholder_priority_class: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            show_default=False,
            help="The pods' PriorityClass. cluster-autoscaler ignores pods whose priority is below -10.",
        ),
    ] = "",
    start_first: Annotated[
        bool,
        typer.Option(
            "--start-first",
            help="Start replacements first for every Deployment that has not opted out, "
            "and not only for those annotated berth.dev/start-first. The autoscaler follows it too.",
        ),
    ] = False,
    max_released: Annotated[
        int, typer.Option(min=1, help="The most pods whose replacements may be starting at once.")
    ] = 10,
    start_first_timeout: Annotated[
        float, duration("How long a replacement may take before the pod is given back to its ReplicaSet.")
    ] = written("10m"),
    start_first_back_off: Annotated[
        float, duration("The initial backoff of a workload whose pod timed out or could not be released.")
    ] = written("2m"),
    catalog: CatalogFile = None,
    management_kubeconfig: ManagementKubeconfig = None,
    management_context: ManagementContext = None,
    machine_namespaces: MachineNamespaces = None,
    cluster_name: ClusterName = None,
    fleet_namespace: FleetNamespace = None,
    decision_namespace: DecisionNamespace = None,
    allow_member_exec: AllowExec = False,
    no_capacity_check: Annotated[
        bool,
        typer.Option(
            "--no-capacity-check",
            help="Do not watch member clusters' nodes and pods to check that workloads fit.",
        ),
    ] = False,
    resync: Annotated[
        float, duration("How often to read the hub's objects, and those applied to members, again.")
    ] = written("15s"),
) -> None:
    """Run controllers against a live cluster, each in its own process and under its own Lease.

    Example: berth run --controllers scheduler
    """
    from berth.config.autoscaler import AutoscalerSettings
    from berth.config.placeholders import PlaceholderSettings
    from berth.config.run import WEBHOOK_PATHS, GuardSettings, PlacementSettings, RunSettings
    from berth.config.start_first import StartFirstSettings
    from berth.config.target import Target

    names = list(dict.fromkeys(name.strip() for name in controllers.split(",")))
    if unknown := [name for name in names if name not in _CONTROLLERS]:
        raise InputError(f"--controllers: there is no {unknown[0]!r}; choose from {', '.join(_CONTROLLERS)}.")
    enforce = guard_mode is GuardMode.ENFORCE
    if rescue and "guard" not in names:
        raise InputError("--rescue needs the guard among --controllers.")
    if start_first and not {"start-first", "autoscaler"} & set(names):
        raise InputError("--start-first needs start-first or the autoscaler among --controllers.")
    if start_first_timeout <= 0:
        raise InputError("--start-first-timeout must be more than 0, or no replacement could start.")
    if placeholder_timeout <= 0:
        raise InputError("--placeholder-timeout must be more than 0, or no node could come.")
    if listen and not WEBHOOK_PATHS.keys() & set(names):
        raise InputError("--listen needs the guard or limits among --controllers.")
    if "limits" in names and not listen:
        raise InputError("The limits controller is a webhook, so it needs --listen, --tls-cert and --tls-key.")
    if rescue and not enforce:
        raise InputError("--rescue evicts pods, and --guard-mode audit only reports. Choose one.")
    if dry_run and names != ["autoscaler"]:
        raise InputError("--dry-run is for the autoscaler alone. The guard has --guard-mode audit.")
    target = Target(kubeconfig, context)
    management = management_from(target, management_kubeconfig, management_context, machine_namespaces, cluster_name)
    if replace_nodes and no_scale_down:
        raise InputError("--replace-nodes removes the nodes that it replaces, so it cannot go with --no-scale-down.")
    autoscaler = AutoscalerSettings(
        caps=caps_from(caps),
        startup_taints=startup_taints_from(startup_taints),
        catalog=_checked_catalog(catalog),
        take_over=take_over or [],
        cluster_is_named=bool(cluster_name),
        batch_window=batch_window,
        provision_timeout=provision_timeout,
        back_off=back_off,
        shrinks=not no_scale_down,
        unneeded_time=scale_down_after,
        removable_below=below / 100,
        deletes_empty_dir=delete_empty_dir,
        replaces=replace_nodes,
        least_saving=replace_min_saving / 100,
        most_drains=max_drains,
        drain_timeout=drain_timeout,
        start_first=start_first,
    )
    members_in = fleet_namespace or namespace or FLEET_NAMESPACE
    settings = RunSettings(
        placement=PlacementSettings(
            members_in, decision_namespace or members_in, allow_member_exec, not no_capacity_check, resync
        ),
        start_first=StartFirstSettings(
            all_workloads=start_first,
            most_released=max_released,
            timeout=start_first_timeout,
            back_off=start_first_back_off,
        ),
        placeholders=PlaceholderSettings(
            most=max_placeholders,
            timeout=placeholder_timeout,
            namespace=placeholder_namespace or namespace,
            priority_class=placeholder_priority_class,
            batch_window=batch_window,
            back_off=back_off,
            startup_taints=autoscaler.startup_taints,
        ),
        target=target,
        management=management,
        dry_run=dry_run,
        limits_mode=limits_mode.value,
        scan_interval=scan_interval,
        autoscaler=autoscaler,
        namespace=namespace,
        leader_elect=not (no_leader_elect or dry_run),
        metrics=address("--metrics-listen", metrics_listen),
        webhook=_webhook(listen, tls_cert, tls_key),
        scheduler_name=scheduler_name,
        scoring=scoring.value,
        scheduler=scheduler_settings_from(call.params),
        guard=GuardSettings(
            enforce, escalate_after, max_escalated, rescue, rescue_after, rescue_interval, driver_timeout
        ),
    )
    if len(names) == 1:
        from berth.runtime.runner import run_controller

        run_controller(names[0], settings)
    else:
        from berth.runtime.supervisor.run import supervise

        supervise(names, settings)


def _webhook(listen: str | None, certificate: str | None, key: str | None) -> "Webhook | None":
    from berth.config.run import Webhook

    if listen and certificate and key:
        return Webhook(address("--listen", listen), certificate, key)
    if listen or certificate or key:
        raise InputError("--listen, --tls-cert and --tls-key go together: an API server calls webhooks only over TLS.")
    return None


def _checked_catalog(path: str | None) -> str | None:
    """Refuses a bad file now, and not when the autoscaler first leads."""
    from berth.catalog.file import read_catalog

    if path is not None:
        read_catalog(path)
    return path
