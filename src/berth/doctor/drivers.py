"""Nodes that have not said which CSI drivers they have, and pods that are bound where theirs is absent."""

from collections.abc import Iterator

from berth.doctor.patient import Patient
from berth.doctor.result import Finding, Severity
from berth.guard.stuck import absent_drivers
from berth.kube.pod import Pod
from berth.kube.storage import CSINode


def check(patient: Patient) -> Iterator[Finding]:
    cluster = patient.cluster
    if not cluster.all(CSINode):
        return  # they were left out of the dump, which is warned of
    for name in cluster.nodes.names:
        if cluster.nodes.infos[name].attach_limits is None:
            message = f"Node {name} has no CSINode, so kube-scheduler takes it to have every driver and no limit."
            fix = "If it is not just starting, check its kubelet. Cordon it until it reports."
            yield Finding("csinode-missing", Severity.WARNING, f"Node/{name}", message, fix)
    for pod in cluster.in_order(Pod):
        if pod.holds_place and pod.volumes and (absent := absent_drivers(cluster, pod)):
            outlook = "It runs, but its volumes cannot be unmounted" if pod.started else "It cannot start"
            message = f"Pod {pod.key} is on node {pod.node_name}, which does not list {absent[0]}. {outlook}."
            fix = "Get the driver's DaemonSet running on that node, or delete the pod so that it is placed again."
            yield Finding("driver-absent", Severity.WARNING if pod.started else Severity.ERROR, pod.ref, message, fix)
