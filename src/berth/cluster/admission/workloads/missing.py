"""Adds the pods that workloads are short of, with their claims."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from berth.cluster.admission.pods import PodAdmission
from berth.cluster.admission.workloads.daemons import daemon_for, daemon_prototype, nodes_lacking
from berth.cluster.admission.workloads.factory import ensure_claim, ensure_ephemeral_claims, named, prototype
from berth.cluster.admission.workloads.members import members
from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.errors import InputError
from berth.kube.objects.meta import Labels
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_spec import ClaimSource, Volume
from berth.kube.objects.workloads import WORKLOAD_KINDS, DaemonSet, Deployment, Job, StatefulSet, Workload
from berth.kube.read.input_limits import (
    MAX_MADE_UP_PODS,
    MAX_MADE_UP_VOLUMES,
    MAX_PODS_OF_OVERSIZED,
    MAX_STORED_PODS,
    MAX_STORED_VOLUMES,
)
from berth.kube.read.inventory import Inventory
from berth.reason import Reason

_TEMPLATE_HASH = "pod-template-hash"
_JOB_ENDINGS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Shortfall(NamedTuple):
    size: int
    pods: Iterator[Pod]  # made one by one, so that the limit is checked before any is
    volumes_each: int = 0


def add_missing_pods(cluster: Cluster, inventory: Inventory) -> list[Reason]:
    """Returns a warning for each stored workload that gets only some of its pods. Raises InputError for other ones."""
    admission = PodAdmission(cluster)
    shortfalls, total, volumes = [], 0, 0
    for workload in _active_workloads(cluster):
        try:
            shortfalls.append((workload, short := shortfall(cluster, admission, workload)))
            if not workload.admitted:
                total, volumes = total + short.size, volumes + short.size * short.volumes_each
                _check_totals(workload, total, volumes)
        except ValueError as error:
            raise InputError(f"{inventory.locate(workload)}: {error}") from None
    cut = _cut_oversized([entry for entry in shortfalls if entry[0].admitted])
    warnings = []
    for workload, short in shortfalls:
        for pod in islice(short.pods, cut.get(workload.ref)):
            cluster.upsert(pod)
        if workload.ref in cut:
            message = f"{workload.ref} lacks {short.size:,} pods, and only {cut[workload.ref]:,} of them are counted."
            warnings.append(Reason("pods-left-out", message, workload.ref, "Scale it down."))
    for pod in [pod for pod in cluster.all(Pod).values() if pod.volumes and not (pod.finished or pod.terminating)]:
        ensure_ephemeral_claims(cluster, pod)
    return warnings


def _check_totals(workload: Workload, pods: int, volumes: int) -> None:
    field = {Job: "spec.parallelism", DaemonSet: "spec"}.get(type(workload), "spec.replicas")
    if pods > MAX_MADE_UP_PODS:
        raise ValueError(f"{field}: takes the pods still to be made past the limit of {MAX_MADE_UP_PODS:,}")
    if volumes > MAX_MADE_UP_VOLUMES:
        limit = f"{MAX_MADE_UP_VOLUMES:,}"
        raise ValueError(f"{field}: takes the volumes of pods still to be made past the limit of {limit}")


def _cut_oversized(stored: list[tuple[Workload, Shortfall]]) -> dict[str, int]:
    """How many pods each workload gets that does not get all of them. The smallest are served first."""
    cut, pods_left, volumes_left = {}, MAX_STORED_PODS, MAX_STORED_VOLUMES
    for workload, short in sorted(stored, key=lambda entry: entry[1].size * (1 + entry[1].volumes_each)):
        size, room = short.size, min(pods_left, volumes_left // short.volumes_each if short.volumes_each else pods_left)
        if size > room:
            size = cut[workload.ref] = min(room, MAX_PODS_OF_OVERSIZED // max(short.volumes_each, 1))
        pods_left, volumes_left = pods_left - size, volumes_left - size * short.volumes_each
    return cut


def _active_workloads(cluster: Cluster) -> list[Workload]:
    """The workloads that create pods. StatefulSets come first, since their pods' names are fixed."""
    workloads = [found for kind in WORKLOAD_KINDS for found in cluster.in_order(kind) if isinstance(found, Workload)]
    return [
        workload
        for workload in sorted(workloads, key=lambda found: not isinstance(found, StatefulSet))
        if not workload.metadata.deletion_timestamp and not isinstance(controller_of(cluster, workload), Deployment)
    ]


def shortfall(cluster: Cluster, admission: PodAdmission, workload: Workload) -> Shortfall:
    if isinstance(workload, StatefulSet):
        return _stateful(cluster, admission, workload)
    if isinstance(workload, DaemonSet):
        daemon = daemon_prototype(admission, workload)
        nodes = nodes_lacking(cluster, workload, daemon)
        return Shortfall(len(nodes), (daemon_for(cluster, daemon, node) for node in nodes), len(daemon.volumes))
    pods = [pod for pod in members(cluster, workload) if not pod.finished]
    if isinstance(workload, Job):
        waits_for_end = workload.spec.pod_replacement_policy == "Failed"
        missing = _job_width(cluster, workload) - sum(waits_for_end or not pod.terminating for pod in pods)
    else:
        missing = workload.spec.replicas - sum(not pod.terminating for pod in pods)
    if missing <= 0:
        return Shortfall(0, iter(()))
    replica = prototype(admission, workload, _controller_labels(workload, pods))
    names = (f"{workload.name}-new-{number}" for number in count(1))
    unused = (name for name in names if f"{workload.metadata.namespace}/{name}" not in cluster.all(Pod))
    return Shortfall(missing, (named(replica, name) for name in islice(unused, missing)), len(replica.volumes))


def _job_width(cluster: Cluster, job: Job) -> int:
    ended = any(found.type in _JOB_ENDINGS and found.status == "True" for found in job.status.conditions)
    if ended or job.spec.suspend:
        return 0
    succeeded = max(job.status.succeeded, sum(pod.phase == "Succeeded" for pod in members(cluster, job)))
    if job.spec.completions is None:
        return 0 if succeeded else job.spec.parallelism
    return min(job.spec.parallelism, job.spec.completions - succeeded)


def _controller_labels(workload: Workload, pods: list[Pod]) -> Labels:
    if isinstance(workload, Job):
        return {"job-name": workload.name, "batch.kubernetes.io/job-name": workload.name}
    if not isinstance(workload, Deployment):
        return {}
    # `matchLabelKeys` goes by this label, so new replicas of a dumped Deployment must share its newest pod's.
    newest = max(pods, key=lambda pod: (pod.created, pod.name), default=None)
    if newest and _TEMPLATE_HASH in newest.metadata.labels:
        return {_TEMPLATE_HASH: newest.metadata.labels[_TEMPLATE_HASH]}
    return {
        _TEMPLATE_HASH: f"{zlib.crc32(msgspec.json.encode(workload.spec.template, enc_hook=int, order='sorted')):x}"
    }


def _stateful(cluster: Cluster, admission: PodAdmission, workload: StatefulSet) -> Shortfall:
    """The StatefulSet's missing pods. A terminating pod still has its name, so it is not replaced yet."""
    spec, namespace = workload.spec, workload.metadata.namespace
    ordinals = range(spec.ordinals.start, spec.ordinals.start + spec.replicas)
    taken = _taken_ordinals(cluster, workload, ordinals)
    if len(taken) == len(ordinals):
        return Shortfall(0, iter(()))
    revision = workload.status.update_revision or workload.name
    replica = prototype(admission, workload, {"controller-revision-hash": revision})
    claim_names = {template.name for template in spec.volume_claim_templates}
    own_volumes = [volume for volume in replica.volumes if volume.name not in claim_names]

    def make(ordinal: int) -> Pod:
        name, volumes = f"{workload.name}-{ordinal}", []
        for template in spec.volume_claim_templates:
            ensure_claim(cluster, f"{namespace}/{template.name}-{name}", template)
            volumes.append(Volume(template.name, ClaimSource(f"{template.name}-{name}")))
        labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
        return replace(named(replica, name, labels), volumes=(*volumes, *own_volumes))

    pods = (make(ordinal) for ordinal in ordinals if ordinal not in taken)
    return Shortfall(len(ordinals) - len(taken), pods, len(spec.volume_claim_templates) + len(own_volumes))


def _taken_ordinals(cluster: Cluster, workload: StatefulSet, ordinals: range) -> set[int]:
    """The ordinals that have an unfinished pod. It goes through the ordinals or the pods, whichever are fewer."""
    pods, prefix = cluster.all(Pod), f"{workload.key}-"
    likely: Iterable[int] = ordinals
    if len(ordinals) > len(pods):
        endings = (key.removeprefix(prefix) for key in pods if key.startswith(prefix))
        likely = (int(ending) for ending in endings if ending.isdecimal() and int(ending) in ordinals)
    return {ordinal for ordinal in likely if (pod := pods.get(f"{prefix}{ordinal}")) and not pod.finished}
