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
from berth.cluster.admission.workloads.members import fewest_active_members, members
from berth.cluster.owners import HASH_LABELS, REVISION_KINDS, controller_of
from berth.cluster.state import Cluster
from berth.errors import InputError
from berth.kube.objects.meta import Labels
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_spec import ClaimSource, Volume
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.kube.objects.workloads import (
    WORKLOAD_KINDS,
    CloneSet,
    DaemonSet,
    DeploymentConfig,
    Job,
    OtherWorkload,
    Rollout,
    Scalable,
    StatefulSet,
    Workload,
)
from berth.kube.read.input_limits import (
    MAX_MADE_UP_PODS,
    MAX_MADE_UP_VOLUMES,
    MAX_PODS_OF_OVERSIZED,
    MAX_STORED_PODS,
    MAX_STORED_VOLUMES,
)
from berth.kube.read.inventory import Inventory
from berth.reason import Reason, counted

_JOB_ENDINGS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Shortfall(NamedTuple):
    size: int
    pods: Iterator[Pod]  # made one by one, so that the limit is checked before any is
    volumes_each: int = 0


def add_missing_pods(cluster: Cluster, inventory: Inventory) -> list[Reason]:
    """Returns warnings of what was assumed or left out. Raises InputError for a manifest with too many pods."""
    admission = PodAdmission(cluster, [each for each in inventory.superseded.values() if isinstance(each, Pod)])
    _inject_into_bare_pods(cluster, admission, inventory)
    shortfalls, total, volumes = [], 0, 0
    active = fewest_active_members(cluster)
    for workload in active_workloads(cluster):
        if isinstance(workload, Scalable) and 0 < workload.spec.replicas <= active[id(workload)]:
            continue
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
        if short.size and isinstance(workload, OtherWorkload):
            message = (
                f"Berth does not know the kind of {workload.ref}, and takes it to lack {counted(short.size, 'pod')}."
            )
            fix = "That holds if its controller makes spec.replicas pods from spec.template, and adds nothing to them."
            warnings.append(Reason("workload-assumed", message, workload.ref, fix))
        if workload.ref in cut:
            message = f"{workload.ref} lacks {short.size:,} pods, and only {cut[workload.ref]:,} of them are counted."
            warnings.append(Reason("pods-left-out", message, workload.ref, "Scale it down."))
    for pod in [pod for pod in cluster.all(Pod).values() if pod.volumes and not (pod.finished or pod.terminating)]:
        ensure_ephemeral_claims(cluster, pod)
    return [*warnings, *admission.sidecars.warnings()]


def _inject_into_bare_pods(cluster: Cluster, admission: PodAdmission, inventory: Inventory) -> None:
    for pod in inventory.of(Pod):
        is_new = not (pod.node_name or pod.phase or pod.admitted or pod.metadata.controller)
        if is_new and admission.sidecars.inject(pod, pod.ref) is not pod:
            cluster.upsert(admission.admit_injected(pod, pod.ref))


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


def active_workloads(cluster: Cluster) -> list[Workload]:
    """The workloads that create pods. StatefulSets come first, since their pods' names are fixed."""
    workloads = [found for kind in WORKLOAD_KINDS for found in cluster.in_order(kind) if isinstance(found, Workload)]
    idle = set()
    for workload in workloads:
        if isinstance(above := controller_of(cluster, workload), Scalable):
            if type(workload).__name__ in REVISION_KINDS:
                idle.add(id(workload))  # the workload above it counts the pods of all its revisions
            elif isinstance(above, OtherWorkload):
                idle.add(id(above))  # an operator's object, which has its pods made by this one
        if isinstance(workload, Rollout) and workload.spec.workload_ref and not workload.spec.template.spec.containers:
            idle.add(id(workload))
    return [
        workload
        for workload in sorted(workloads, key=lambda found: not isinstance(found, StatefulSet))
        if not workload.metadata.deletion_timestamp and id(workload) not in idle
    ]


def shortfall(cluster: Cluster, admission: PodAdmission, workload: Workload) -> Shortfall:
    if isinstance(workload, StatefulSet):
        return _stateful(cluster, admission, workload)
    if isinstance(workload, DaemonSet):
        daemon = daemon_prototype(admission, workload)
        nodes = nodes_lacking(cluster, workload, daemon)
        daemon = daemon_prototype(admission, workload, sidecars=True) if nodes else daemon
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
    claims = workload.spec.volume_claim_templates if isinstance(workload, CloneSet | OtherWorkload) else ()
    made = (_with_claims(cluster, named(replica, name), claims) for name in islice(unused, missing))
    return Shortfall(missing, made, len(replica.volumes) + len(claims))


def _with_claims(cluster: Cluster, pod: Pod, templates: tuple[PersistentVolumeClaim, ...]) -> Pod:
    """Gives the pod a claim of its own from each template, in place of any volume of the same name."""
    if not templates:
        return pod
    volumes = {}
    for template in templates:
        ensure_claim(cluster, f"{pod.metadata.namespace}/{template.name}-{pod.name}", template)
        volumes[template.name] = Volume(template.name, ClaimSource(f"{template.name}-{pod.name}"))
    return replace(pod, volumes=(*volumes.values(), *(each for each in pod.volumes if each.name not in volumes)))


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
    if isinstance(workload, DeploymentConfig):
        return {"deploymentconfig": workload.name}
    if (label := HASH_LABELS.get(type(workload))) is None:
        return {}
    # `matchLabelKeys` goes by this label, so new replicas of a dumped Deployment must share its newest pod's.
    newest = max(pods, key=lambda pod: (pod.created, pod.name), default=None)
    if newest and label in newest.metadata.labels:
        return {label: newest.metadata.labels[label]}
    return {label: f"{zlib.crc32(msgspec.json.encode(workload.spec.template, enc_hook=int, order='sorted')):x}"}


def _stateful(cluster: Cluster, admission: PodAdmission, workload: StatefulSet) -> Shortfall:
    """The StatefulSet's missing pods. A terminating pod still has its name, so it is not replaced yet."""
    spec, ranges = workload.spec, workload.spec.ordinal_ranges()
    taken = {ordinal for ordinals in ranges for ordinal in _taken_ordinals(cluster, workload, ordinals)}
    if len(taken) == spec.replicas:
        return Shortfall(0, iter(()))
    revision = workload.status.update_revision or workload.name
    replica = prototype(admission, workload, {"controller-revision-hash": revision})
    claim_names = {template.name for template in spec.volume_claim_templates}
    own_volumes = [volume for volume in replica.volumes if volume.name not in claim_names]

    def make(ordinal: int) -> Pod:
        name = f"{workload.name}-{ordinal}"
        labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
        return _with_claims(cluster, named(replica, name, labels), spec.volume_claim_templates)

    pods = (make(ordinal) for ordinals in ranges for ordinal in ordinals if ordinal not in taken)
    return Shortfall(spec.replicas - len(taken), pods, len(spec.volume_claim_templates) + len(own_volumes))


def _taken_ordinals(cluster: Cluster, workload: StatefulSet, ordinals: range) -> set[int]:
    """The ordinals that have an unfinished pod. It goes through the ordinals or the pods, whichever are fewer."""
    pods, prefix = cluster.all(Pod), f"{workload.key}-"
    likely: Iterable[int] = ordinals
    if len(ordinals) > len(pods):
        endings = (key.removeprefix(prefix) for key in pods if key.startswith(prefix))
        likely = (int(ending) for ending in endings if ending.isdecimal() and int(ending) in ordinals)
    return {ordinal for ordinal in likely if (pod := pods.get(f"{prefix}{ordinal}")) and not pod.finished}
