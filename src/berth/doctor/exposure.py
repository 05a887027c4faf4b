"""Whether new nodes can be given more volumes than they can attach, and which settings would prevent that."""

from collections import defaultdict
from collections.abc import Iterator

from berth.cluster.state import Cluster
from berth.doctor.context import CheckContext
from berth.doctor.drivers import unreported_nodes
from berth.doctor.result import Finding, Severity
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSIDriver, PersistentVolumeClaim
from berth.kube.objects.volume_sources import AWS_EBS, AZURE_DISK
from berth.kube.version import Version, parse_version
from berth.kube.well_known import is_karpenter_node
from berth.reason import Patch

_OPT_IN_SINCE, _OPT_IN_GATE_ON_SINCE, _AUTOSCALER_COUNTS_SINCE = (1, 36), (1, 37), (1, 35)
# These platforms run cluster-autoscaler where no pod shows it.
_MANAGED_POOLS = {"cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool", "hypershift.openshift.io/nodePool"}
_COULD_CLOSE = " The cluster could close this race itself, with the CSIDriver's preventPodSchedulingIfMissing."
_CHECK = "attach-limit-exposure"
_GUARD = "Berth's guard (the chart's guard.enabled=true)"


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    infos = [cluster.nodes.infos[name] for name in cluster.nodes.names]
    limited = {name for info in infos for name, limit in (info.attach_limits or {}).items() if limit is not None}
    other_schedulers_pods = [
        pod for pod in cluster.all(Pod).values() if pod.volumes and pod.shape.spec.scheduler_name != "berth"
    ]
    users: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in other_schedulers_pods:
        for driver in _drivers_of(cluster, pod):
            users[driver].append(pod)
    has_karpenter = any(map(is_karpenter_node, cluster.all(Node).values()))
    scheduler, autoscaler = _versions(cluster)
    may_hide_autoscaler = any(_MANAGED_POOLS & node.metadata.labels.keys() for node in cluster.all(Node).values())
    has_exposed_node = any(unreported_nodes(cluster).values())
    for driver in sorted(limited & users.keys()):
        ref, settings = f"CSIDriver/{driver}", cluster.get(CSIDriver, driver)
        taint = f"{driver}/agent-not-ready" if driver in (AWS_EBS, AZURE_DISK) else None
        found = []
        if not (settings and settings.spec.prevent_pod_scheduling_if_missing):
            message = (
                f"kube-scheduler{_written(scheduler)} assumes no attach limit on a node until {driver} registers, "
                "so a burst of pods can get stuck on a new node. Ignore this if Berth's guard webhook is installed."
            )
            has_gate = _has_gate(cluster, scheduler, settings)
            message += _COULD_CLOSE if has_gate else ""
            # An autoscaler that does not simulate CSINodes would stop adding nodes for these pods.
            may_opt_in = settings and has_gate and autoscaler is None and not (has_karpenter or may_hide_autoscaler)
            patch = Patch.of(ref, {"spec": {"preventPodSchedulingIfMissing": True}}) if may_opt_in else None
            severity = Severity.WARNING if has_exposed_node else Severity.INFO
            found.append(Finding(_CHECK, severity, ref, message, _for_scheduler(scheduler, has_gate, taint), patch))
        if autoscaler is not None:
            message = f"cluster-autoscaler{_written(autoscaler)} ignores the attach limit of {driver} by default."
            found.append(Finding(_CHECK, Severity.INFO, ref, message, _for_autoscaler(autoscaler, taint)))
        if has_karpenter:
            message = (
                f"Karpenter counts attach limits of {driver} on existing nodes, but not on those it plans to launch."
            )
            fix = f"Make sure that {taint} is in each NodePool's startupTaints. " if taint else ""
            fix += "Karpenter adds the missing nodes in later rounds."
            found.append(Finding(_CHECK, Severity.INFO, ref, message, fix))
        yield from (each.affecting(cluster, users[driver]) for each in found)


def _has_gate(cluster: Cluster, scheduler: Version, driver: CSIDriver | None) -> bool:
    """Whether VolumeLimitScaling is on, in a version that lets a driver opt in."""
    if (is_set := dict(cluster.scheduler_config.feature_gates).get("VolumeLimitScaling")) is not None:
        return is_set and scheduler >= _OPT_IN_SINCE
    is_served = driver and driver.admitted and driver.spec.prevent_pod_scheduling_if_missing is not None
    return bool(is_served) or scheduler >= _OPT_IN_GATE_ON_SINCE


def _drivers_of(cluster: Cluster, pod: Pod) -> set[str]:
    if pod.occupies_node:
        return {volume.driver for volume in cluster.slots.volumes_of(pod)}
    claims = (cluster.get(PersistentVolumeClaim, key) for key in pod.claim_keys if pod.needs_node)
    return {cluster.volumes.claim_id(claim).driver for claim in claims if claim}


def _versions(cluster: Cluster) -> tuple[Version, Version | None]:
    """The versions of kube-scheduler and cluster-autoscaler: empty if unknown, and None if no autoscaler runs."""
    images = sorted({image for shape in {pod.shape for pod in cluster.all(Pod).values()} for image in shape.images})

    tags = [image.partition("/cluster-autoscaler:")[2] for image in images if "/cluster-autoscaler:" in image]
    is_known = cluster.scheduler_summary and cluster.scheduler_summary.version_from != "default"
    scheduler = cluster.scheduler_config.kubernetes_version if is_known else ()
    return scheduler, min(map(parse_version, tags), default=None)


def _written(version: Version) -> str:
    return f" {'.'.join(map(str, version))}" if version else ""


def _for_scheduler(version: Version, has_gate: bool, taint: str | None) -> str:
    opt_in = "set spec.preventPodSchedulingIfMissing on the CSIDriver, once your autoscaler simulates CSINodes"
    if has_gate:
        return f"Either {opt_in}, or install {_GUARD}."
    if version >= _OPT_IN_SINCE:
        return f"Either turn on the VolumeLimitScaling gate and {opt_in}, or install {_GUARD}."
    at_boot = (
        f" The taint {taint}:NoExecute on new nodes covers their first boot, but not a restart of the driver."
        if taint
        else ""
    )
    return f"Install {_GUARD}; kube-scheduler has a setting of its own only from 1.36.{at_boot}"


def _for_autoscaler(version: Version, taint: str | None) -> str:
    startup = f" If new nodes get the driver's taint, pass --startup-taint={taint}." if taint else ""
    flag = (
        "--enable-csi-node-aware-scheduling. A node group with no nodes then needs its attach limit declared, "
        "as Cluster API's csi-driver annotation does, or it may not grow at all"
    )
    if version >= _AUTOSCALER_COUNTS_SINCE:
        return f"Pass {flag}.{startup}"
    return f"Upgrade it to 1.35 or later and pass {flag}.{startup}"
