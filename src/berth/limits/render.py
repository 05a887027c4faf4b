"""Rewrites manifests for a cluster that has no Berth."""

from functools import reduce
from operator import getitem

import msgspec

from berth.kube.documents import Document
from berth.kube.policy import LimitRange
from berth.limits.native import Json, rewrite
from berth.limits.subjects import about, find_subjects
from berth.reason import Reason


def render(documents: list[tuple[str, Document]]) -> tuple[list[Json], list[Reason]]:
    """Every document, in order, and the warnings."""
    subjects = find_subjects(documents)
    manifests = [
        {"apiVersion": each.api_version, "kind": each.kind} | msgspec.json.decode(each.json) for _, each in documents
    ]
    for number, subject in subjects.by_document.items():
        meta, template = subject.pod.metadata, reduce(getitem, subject.path, manifests[number])
        ranges = [each for each in subjects.inventory.of(LimitRange) if each.metadata.namespace == meta.namespace]
        if template.get("spec"):
            subjects.warnings += about(subject, rewrite(template, subject.pod.shape.spec, meta.annotations, ranges))
    return manifests, subjects.warnings
