"""Finds the pods and pod templates among documents."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import msgspec

from berth.cluster.owners import REVISION_KINDS
from berth.errors import InputError
from berth.kube.objects.meta import KubeObject, Model, ObjectMeta
from berth.kube.objects.pod import Pod, PodDocument, pod_from_document
from berth.kube.objects.pod_spec import PodTemplate
from berth.kube.objects.policy import Namespace
from berth.kube.objects.workloads import WORKLOAD_KINDS, CronJob, CustomWorkload
from berth.kube.read.decode import decode_object
from berth.kube.read.documents import Document
from berth.kube.read.files import describe, typed_object
from berth.kube.read.inventory import Inventory
from berth.kube.unreadable import unreadable_warning
from berth.limits.opt_in import misplaced_on_namespace, misplaced_on_workload
from berth.limits.shared_limit import OPT_IN
from berth.reason import Reason

_SIGNS_OF_OPTING_IN = (OPT_IN.partition("/")[2].encode(), b"shareBurstableLimits")
_CRON_JOB = (CronJob.api_version, CronJob.__name__)


class _Job(Model):
    template: PodTemplate | None = None


class _JobTemplate(Model):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: _Job = msgspec.field(default_factory=_Job)


class _Spec(_Job):
    job_template: _JobTemplate | None = None
    share_burstable_limits: bool | None = None


class _Templated(KubeObject):
    """A workload of any project that keeps its template where Kubernetes' own do."""

    template: PodTemplate | None = None  # of a PodTemplate
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Subject(NamedTuple):
    """A pod, or a workload's pod template, and where it is in the input."""

    kind: str
    pod: Pod  # for a template, a pod with its workload's name
    path: tuple[str, ...]  # to the template, within its document
    source: str
    is_stored: bool = False
    is_built_in: bool = False  # its kind is one of Kubernetes' own

    @property
    def ref(self) -> str:
        return f"{self.kind}/{self.pod.key}"

    @property
    def is_running(self) -> bool:
        """Whether it is a pod that has been through admission, and so has its sidecars."""
        return self.kind == "Pod" and bool(self.is_stored or self.pod.node_name or self.pod.phase)

    @property
    def owner_or_self(self) -> str:
        """The workload whose template this is a copy of, as a ReplicaSet's is of its Deployment's, or else itself."""
        owner = self.pod.metadata.controller
        is_copy = owner and (self.kind in REVISION_KINDS or owner.kind == "CronJob")
        return f"{owner.kind}/{self.pod.metadata.namespace}/{owner.name}" if owner and is_copy else self.ref


@dataclass
class Subjects:
    inventory: Inventory = field(default_factory=Inventory)  # all but the pods and workloads
    workloads: Inventory = field(default_factory=Inventory)
    pods: list[Pod] = field(default_factory=list)  # of every namespace, since they show what is injected
    # By the document's position in the input. A pod that was decoded in bulk has none, and gets a negative number.
    by_document: dict[int, Subject] = field(default_factory=dict)
    warnings: list[Reason] = field(default_factory=list)

    def add_all(self, objects: list[KubeObject], source: str) -> None:
        """Takes the pods, nodes or volumes that were decoded in bulk."""
        if type(objects[0]) is not Pod:
            self.inventory.add_all(objects, source)
            return
        for pod in cast(list[Pod], objects):
            self.add_pod(-1 - len(self.pods), pod, source)

    def add_pod(self, number: int, pod: Pod, source: str) -> None:
        self.by_document[number] = Subject("Pod", pod, (), source, pod.admitted)
        self.pods.append(pod)
        if not (pod.metadata.controller or pod.shape.spec.share_burstable_limits):
            self.warnings += misplaced_on_workload(pod.ref, (), pod.metadata)

    def keep_to(self, namespace: str) -> None:
        self.by_document = {n: each for n, each in self.by_document.items() if each.pod.metadata.namespace == namespace}
        self.warnings = [each for each in self.warnings if f"{each.object}/".split("/")[1] == namespace]
        if not self.by_document:
            self.warnings.append(Reason("namespace-empty", f"The namespace {namespace} has no pods.", fix="Check -n."))


def find_subjects(documents: Iterable[tuple[str, Document]], found: Subjects | None = None) -> Subjects:
    """Finds the pods and pod templates, and adds them to `found`. Each document comes with the name of its source."""
    found = found or Subjects()
    for number, (source, document) in enumerate(documents):
        typed = typed_object(source, document)
        if typed is not None and typed.metadata.unreadable:
            found.warnings.append(unreadable_warning(typed.ref, typed.metadata))
        if isinstance(typed, WORKLOAD_KINDS):
            found.workloads.add(typed, source)
        if isinstance(typed, Namespace):
            found.warnings += misplaced_on_namespace(typed)
        if isinstance(typed, Pod):
            typed.metadata.name = typed.name or typed.metadata.generate_name
            if found.pods:
                _share_equal_parts(typed.metadata, found.pods[-1].metadata)
            found.add_pod(number, typed, source)
        elif isinstance(typed, CustomWorkload | None) and not _may_hold_a_template(document):
            continue
        elif typed is None or isinstance(typed, WORKLOAD_KINDS):
            if subject := _template_in(source, document, found.warnings):
                found.by_document[number] = subject
        else:
            found.inventory.add(typed, source)
    return found


def _share_equal_parts(meta: ObjectMeta, previous: ObjectMeta) -> None:
    """Makes `meta` use the previous pod's values where they are equal, which saves a third of replicas' memory."""
    for name in ("namespace", "generate_name", "labels", "annotations", "owner_references"):
        own, shared = getattr(meta, name), getattr(previous, name)
        if own == shared and list(own) == list(shared):  # `--render` writes annotations back in their order
            setattr(meta, name, shared)


def _may_hold_a_template(document: Document) -> bool:
    text = bytes(document.json)
    opts_in = b'"containers"' in text and any(sign in text for sign in _SIGNS_OF_OPTING_IN)
    return opts_in or (document.api_version, document.kind) == _CRON_JOB


def _template_in(source: str, document: Document, warnings: list[Reason]) -> Subject | None:
    try:
        owner = decode_object(_Templated, document.json)
    except ValueError as error:
        raise InputError(f"{source}: {describe(document)}: {error}") from None
    job, ref = owner.spec.job_template, f"{document.kind}/{owner.key}"
    if owner.metadata.unreadable and typed_object(source, document) is None:
        warnings.append(unreadable_warning(ref, owner.metadata))
    path: tuple[str, ...]
    template, path = (job.spec.template, ("spec", "jobTemplate", "spec")) if job else (owner.spec.template, ("spec",))
    template, path = (owner.template, ()) if owner.template else (template, path)
    if template is None or not template.spec.containers:
        if document.api_version.partition("/")[0] not in ("apps", "batch", "v1"):
            warnings.append(Reason("template-not-found", f"{ref} has no pod template where Berth looks for one.", ref))
        return None
    subject = template_subject(document.kind, owner, template, (*path, "template"), source)
    if not template.spec.share_burstable_limits and subject.owner_or_self == ref:
        above, by_field = [owner.metadata, *([job.metadata] if job else ())], bool(owner.spec.share_burstable_limits)
        warnings += misplaced_on_workload(ref, subject.path, template.metadata, above, by_field)
    return subject._replace(is_built_in=document.api_version in ("apps/v1", "batch/v1"))


def template_subject(
    kind: str, owner: KubeObject, template: PodTemplate, path: tuple[str, ...], source: str = ""
) -> Subject:
    meta = msgspec.structs.replace(
        template.metadata,
        name=owner.name or owner.metadata.generate_name,
        namespace=owner.metadata.namespace,
        owner_references=owner.metadata.owner_references,
    )
    return Subject(kind, pod_from_document(PodDocument(meta, template.spec)), path, source, owner.admitted)


def about(subject: Subject, warnings: Iterable[Reason]) -> list[Reason]:
    ref = subject.ref
    return [msgspec.structs.replace(each, message=f"{ref}: {each.message}.", object=ref) for each in warnings]
