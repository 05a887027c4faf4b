"""Pods that were released from their ReplicaSets, and have been neither evicted nor given back."""

from collections.abc import Iterator
from datetime import timedelta

from berth.cluster.released_pods import RELEASED, as_given_back, ownership_patch, release_of
from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Severity
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_leaving
from berth.reason import Patch

_LONGEST_START = timedelta(minutes=30)


def check(check_context: CheckContext) -> Iterator[Finding]:
    cluster = check_context.cluster
    labelled = (pod for pod in cluster.all(Pod).values() if RELEASED in pod.metadata.labels)
    for pod in sorted(labelled, key=lambda pod: pod.key):
        if (release := release_of(pod)) is None or pod.terminating:
            continue
        node = cluster.get(Node, pod.node_name)
        is_draining = node is not None and (node.spec.unschedulable or is_leaving(node))
        if is_draining and check_context.now - release.at < _LONGEST_START:
            continue
        message = (
            f"Pod {pod.key} runs beside its replacement: {release.by} released it from its ReplicaSet at "
            f"{release.at:%Y-%m-%d %H:%M %Z}, and has not evicted it. No rollout will update it."
        )
        change = ownership_patch(pod, as_given_back(pod, release))
        del change["metadata"]["resourceVersion"]
        fix = "Continue that drain, or give the pod back with `berth cleanup`."
        finding = Finding("pod-left-released", Severity.WARNING, pod.ref, message, fix, Patch.of(pod.ref, change))
        yield finding.affecting(cluster, [pod])
