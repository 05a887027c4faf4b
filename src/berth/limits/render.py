"""`berth limits --render`: writes shared limits into manifests, for a cluster that runs neither webhook nor agent."""

from collections import defaultdict
from functools import reduce
from operator import getitem

import msgspec

from berth.kube.objects.policy import LimitRange
from berth.kube.read.documents import Document
from berth.kube.read.files import manifest_of
from berth.limits.native import rewrite
from berth.limits.subjects import about, find_subjects
from berth.reason import Reason


def render(documents: list[tuple[str, Document]]) -> tuple[list[msgspec.Raw], list[Reason]]:
    """Returns every document, in order, and the warnings. They are kept as JSON, which is far smaller than decoded."""
    subjects, manifests, ranges = find_subjects(documents), [], defaultdict(list)
    for each in subjects.inventory.of(LimitRange):
        ranges[each.metadata.namespace].append(each)
    for number, (source, document) in enumerate(documents):
        manifest = manifest_of(source, document)
        if subject := subjects.by_document.get(number):
            meta, template = subject.pod.metadata, reduce(getitem, subject.path, manifest)
            if template.get("spec"):
                warnings = rewrite(template, subject.pod.shape.spec, meta.annotations, ranges[meta.namespace])
                subjects.warnings += about(subject, warnings)
        manifests.append(msgspec.Raw(msgspec.json.encode(manifest)))
    return manifests, subjects.warnings
