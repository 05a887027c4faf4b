"""`berth limits --render`: writes shared limits into manifests, for a cluster that runs neither webhook nor agent."""

from collections import defaultdict
from functools import reduce
from operator import getitem

import msgspec

from berth.cluster.scheduler_config import SchedulerConfig
from berth.kube.objects.policy import LimitRange
from berth.kube.read.documents import Document
from berth.kube.read.files import manifest_of
from berth.limits.native import as_rendered, rewrite
from berth.limits.review import Reviewer
from berth.limits.subjects import Subjects, about
from berth.progress import Progress, reporting, silent
from berth.reason import Reason


def render(
    documents: list[tuple[str, Document]],
    subjects: Subjects,
    config: SchedulerConfig | None = None,
    progress: Progress = silent,
) -> tuple[list[msgspec.Raw], list[Reason]]:
    """Returns every document, in order, and the warnings. They are kept as JSON, which is far smaller than decoded.

    `subjects` are those of the documents, and `config` has the Kubernetes version.
    """
    reviewer, manifests, ranges = Reviewer.of(subjects, config), [], defaultdict(list)
    for each in subjects.inventory.of(LimitRange):
        ranges[each.metadata.namespace].append(each)
    for number, (source, document) in enumerate(reporting(progress, "Rewriting manifests", documents)):
        manifest = manifest_of(source, document)
        if subject := subjects.by_document.get(number):
            meta, template = subject.pod.metadata, reduce(getitem, subject.path, manifest)
            if template.get("spec"):
                warnings = rewrite(template, subject.pod.shape.spec, meta.annotations, ranges[meta.namespace])
                reviewed = reviewer.review(subject._replace(pod=as_rendered(subject.pod, ranges[meta.namespace])))
                codes = {each.code for each in reviewed}
                subjects.warnings += about(subject, [each for each in warnings if each.code not in codes] + reviewed)
        encoded = memoryview(msgspec.json.encode(manifest))
        manifests.append(msgspec.Raw(encoded.tobytes()))  # a copy, since the encoder leaves spare room in its result
    return manifests, subjects.warnings
