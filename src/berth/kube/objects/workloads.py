"""The workload kinds that own pods."""

from typing import ClassVar

from msgspec import field

from berth.kube.objects.meta import Condition, Count, KubeObject, Labels, Model
from berth.kube.objects.pod_spec import PodTemplate
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.kube.selectors import LabelSelector, Selector, compile_selector, equal_to


class WorkloadSpec(Model):
    template: PodTemplate = field(default_factory=PodTemplate)
    selector: LabelSelector | None = None

    def pod_selector(self) -> Selector:
        return compile_selector(self.selector) if self.selector else equal_to(self.template.metadata.labels)


class ReplicatedSpec(WorkloadSpec):
    replicas: Count = 1


class AppsObject(KubeObject):
    api_version: ClassVar[str] = "apps/v1"


class Deployment(AppsObject):
    spec: ReplicatedSpec = field(default_factory=ReplicatedSpec)


class ReplicaSet(AppsObject):
    spec: ReplicatedSpec = field(default_factory=ReplicatedSpec)


class DaemonSet(AppsObject):
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)


class Ordinals(Model):
    start: Count = 0


class StatefulSetSpec(ReplicatedSpec):
    ordinals: Ordinals = field(default_factory=Ordinals)
    volume_claim_templates: tuple[PersistentVolumeClaim, ...] = ()


class StatefulSetStatus(Model):
    update_revision: str = ""


class StatefulSet(AppsObject):
    spec: StatefulSetSpec = field(default_factory=StatefulSetSpec)
    status: StatefulSetStatus = field(default_factory=StatefulSetStatus)


class ReplicationControllerSpec(Model):
    template: PodTemplate = field(default_factory=PodTemplate)
    selector: Labels = {}
    replicas: Count = 1

    def pod_selector(self) -> Selector:
        return equal_to(self.selector or self.template.metadata.labels)


class ReplicationController(KubeObject):
    spec: ReplicationControllerSpec = field(default_factory=ReplicationControllerSpec)


class JobSpec(WorkloadSpec):
    parallelism: Count = 1
    completions: Count | None = None
    backoff_limit: Count = 6
    backoff_limit_per_index: Count | None = None
    pod_failure_policy: Model | None = None
    suspend: bool = False
    pod_replacement_policy: str = ""


class JobStatus(Model):
    succeeded: Count = 0
    failed: Count = 0
    conditions: tuple[Condition, ...] = ()


class Job(KubeObject):
    api_version: ClassVar[str] = "batch/v1"

    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)


class CronJob(KubeObject):
    """Read only for its pod template, by `berth limits`."""

    api_version: ClassVar[str] = "batch/v1"


Scalable = Deployment | ReplicaSet | ReplicationController | StatefulSet
Workload = Scalable | DaemonSet | Job
WORKLOAD_KINDS: tuple[type[Workload], ...] = (
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
)
