"""Creates, starts and deletes one workload's pods, as the API server, the scheduler and an autoscaler would."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from berth.autoscaler.plan import make_plan
from berth.autoscaler.result import ScaleUp
from berth.cluster.admission.claims import delete_ephemeral_claims
from berth.cluster.admission.pods import PodAdmission
from berth.cluster.admission.quotas import quota_refusal
from berth.cluster.admission.workloads.factory import ensure_ephemeral_claims
from berth.cluster.devices.bound_pods import with_new_devices
from berth.cluster.state import Cluster
from berth.disruption.node_loss import create_replacements
from berth.disruption.placeholders import is_placeholder
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolumeClaim, VolumeAttachment
from berth.reason import Reason
from berth.scheduling.batch import schedule_pending
from berth.scheduling.choice import best_row, place
from berth.scheduling.engine import Fit, evaluate

MULTI_ATTACH = "read-write-once"
BY_LUCK = " unless kube-scheduler happens to choose the same node"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


@dataclass
class ControlPlane:
    """What the rollouts of one change share."""

    cluster: Cluster
    now: datetime
    grow: bool
    admission: PodAdmission
    claims: dict[str, PersistentVolumeClaim] = field(default_factory=dict)  # to be created with the pods that use them

    @cached_property
    def attachments(self) -> dict[str, list[VolumeAttachment]]:
        by_node = defaultdict(list)
        for each in self.cluster.all(VolumeAttachment).values():
            by_node[each.spec.node_name].append(each)
        return by_node


class NewPods:
    """The pods that one controller adds. A pod that gets a node is ready, and one that is deleted is gone at once."""

    def __init__(self, plane: ControlPlane, heeds_quotas: bool = True) -> None:
        self._plane, self._cluster, self._heeds_quotas = plane, plane.cluster, heeds_quotas
        self.waiting: dict[str, Pod] = {}  # those that are not created, and those that have no node
        self.held_back: list[Pod] = []  # those that a StatefulSet creates only after the waiting one
        self.started = 0
        self.had_to_wait = False
        self.reasons: list[Reason] = []  # why the first waiting pod does not start, once `unblock` has failed
        self.message = ""
        self.scale_ups: list[ScaleUp] = []
        self.price_notes: list[str] = []
        self.victims: list[Pod] = []
        self.warnings: list[Reason] = []

    def add(self, pods: Iterable[Pod]) -> None:
        """Creates and schedules these pods, after those that wait already."""
        self.waiting |= {pod.key: pod for pod in pods}
        failed: set[object] = set()
        for pod in list(self.waiting.values()):
            alike = pod.key if pod.volumes or pod.pinned_to else pod.shape
            created = self._cluster.pending.get(pod.key)
            if created is None or created.outside_quota:
                created = self.create(pod)
            elif created.refusal and created.refusal.code == MULTI_ATTACH:
                self._cluster.upsert(created := replace(created, refusal=None))
            if alike in failed or not self._schedule(created):
                failed.add(alike)
                self.had_to_wait = True

    def delete(self, pod: Pod) -> None:
        cluster = self._cluster
        self.waiting.pop(pod.key, None)
        pod = cluster.get(Pod, pod.key) or pod
        volumes = (
            cluster.slots.volumes_of(pod) if pod.volumes and pod.key in cluster.all(Pod) and pod.occupies_node else ()
        )
        cluster.delete(Pod, pod.key)
        for attachment in self._plane.attachments.get(pod.node_name, ()) if volumes else ():
            volume = cluster.volumes.attachment_id(attachment)
            if volume in volumes and not cluster.slots.mounted.holds(volume, cluster.nodes.infos[pod.node_name].row):
                cluster.delete(VolumeAttachment, attachment.key)
        delete_ephemeral_claims(cluster, pod)

    def unblock(self, may_grow: bool = True) -> bool:
        """Preempts for the waiting pods, or else adds nodes for them. Returns whether any has started."""
        cluster, plane, before = self._cluster, self._plane, self.started
        if not self.waiting:
            return False
        with self._alone():
            schedule = schedule_pending(cluster)
            victims = [victim for each in schedule.evictions.values() for victim in each.victims]
            if not schedule.placed:
                plan = make_plan(cluster, plane.now, grow=plane.grow and may_grow, schedule=schedule, with_mix=False)
                self.scale_ups += plan.scale_up
                self.price_notes += plan.price_notes
                self.warnings += [each for each in plan.warnings if each.code != "pods-created-in-order"]
                if stuck := [each for each in plan.pending if not each.expected_node]:
                    self.reasons, self.message = stuck[0].reasons, stuck[0].message
                for each in plan.pending:
                    if each.expected_node and (pod := cluster.pending.get(each.pod)):
                        cluster.upsert(with_new_devices(cluster, replace(pod, node_name=each.expected_node)))
        for key in [key for key in self.waiting if key not in cluster.pending]:
            self._start(key)
        self.victims += [each for each in victims if not is_placeholder(cluster, each)]
        create_replacements(cluster, victims)
        return self.started > before

    def wait_for(self, reason: Reason) -> None:
        self.reasons, self.message = [reason], reason.message

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Sets other pending pods aside, so that the nodes that they need are not put down to this workload."""
        others = [pod for key, pod in self._cluster.pending.items() if key not in self.waiting]
        for pod in others:
            self._cluster.delete(Pod, pod.key)
        yield
        for pod in others:
            self._cluster.upsert(pod)

    def create(self, pod: Pod) -> Pod:
        """Adds the pod as a pending one, with a refusal if admission would refuse it or one of its claims."""
        cluster = self._cluster
        cluster.delete(Pod, pod.key)
        refusal = pod.refusal or self._quota_refusal(pod) or (self._create_claims(pod) if pod.volumes else None)
        pod = replace(pod, refusal=refusal, outside_quota=True) if refusal else self._without_unprovisioned(pod)
        cluster.upsert(pod)
        return pod

    def _quota_refusal(self, new: Pod | PersistentVolumeClaim) -> Reason | None:
        """A terminating pod is charged until it is gone, which only delays the next pod."""
        return quota_refusal(self._cluster, new, with_terminating=False) if self._heeds_quotas else None

    def _create_claims(self, pod: Pod) -> Reason | None:
        cluster = self._cluster
        for key in [key for key in pod.claim_keys if key not in cluster.all(PersistentVolumeClaim)]:
            with cluster.what_if():
                ensure_ephemeral_claims(cluster, pod)
                claim = cluster.get(PersistentVolumeClaim, key) or self._plane.claims.get(key)
            if claim and (why := self._quota_refusal(claim)):
                return replace(why, message=f"its PersistentVolumeClaim is forbidden: {why.message}")
            if claim:
                cluster.upsert(claim)
        return None

    def _without_unprovisioned(self, pod: Pod) -> Pod:
        """A new claim of an Immediate class gets its volume before the pod is scheduled, in a zone that is unknown."""
        kept = []
        for volume in pod.volumes:
            claim = self._cluster.get(PersistentVolumeClaim, pod.claim_key(volume) or "")
            its_class = (
                self._cluster.volumes.class_of(claim)
                if claim and not (claim.admitted or claim.spec.volume_name)
                else None
            )
            if its_class and its_class.volume_binding_mode == "Immediate" and its_class.provisioner != _NO_PROVISIONER:
                message = (
                    f"StorageClass {its_class.name} binds at once, so Berth assumes that its new volumes are "
                    "provisioned where their pods fit, and counts no attach slots for them."
                )
                fix = "Use a class with volumeBindingMode: WaitForFirstConsumer."
                self.warnings.append(Reason("volume-assumed", message, its_class.ref, fix))
            else:
                kept.append(volume)
        return pod if len(kept) == len(pod.volumes) else replace(pod, volumes=tuple(kept))

    def _schedule(self, pod: Pod) -> bool:
        fit = evaluate(self._cluster, pod)
        if pod.volumes and (reason := _multi_attach(fit)):
            self._cluster.upsert(replace(pod, refusal=reason))
            return False
        if (row := best_row(fit)) is None:
            return False
        place(fit, row)
        self._start(pod.key)
        return True

    def _start(self, key: str) -> None:
        self._cluster.upsert(replace(self._cluster.all(Pod)[key], phase="Running", ready=True, started=True))
        del self.waiting[key]
        self.started += 1


def _multi_attach(fit: Fit) -> Reason | None:
    """kube-scheduler does not keep a pod on the node of its ReadWriteOnce volume, as Berth's scheduler does."""
    held = [each.reason for _, each in fit.rejections if each.reason.code == MULTI_ATTACH]
    if not held or fit.state.shape.spec.scheduler_name == "berth":
        return None
    others = fit.state.nodes.present & ~fit.feasible
    for _, rejection in fit.rejections:
        if rejection.reason.code != MULTI_ATTACH:
            others &= ~rejection.nodes
    if not others.any():
        return None
    message = (
        f"{held[0].object or 'its disk'} is ReadWriteOnce and in use, so the pod hangs with a Multi-Attach error"
        f"{BY_LUCK if fit.feasible.any() else ''}"
    )
    return replace(held[0], message=message, nodes=None)
