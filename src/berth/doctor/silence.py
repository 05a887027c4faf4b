"""Sets aside the findings that an annotation silences: `berth.dev/silence-CHECK: REASON`."""

import re
from collections.abc import Iterable, Iterator

from berth.doctor.context import CheckContext
from berth.doctor.result import Finding, Silenced, namespace_of
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject, Labels
from berth.kube.read.decode import decode_object
from berth.kube.read.scope import Sourced
from berth.reason import Reason

_PREFIX = "berth.dev/silence-"
_MENTION = re.compile(re.escape(_PREFIX).encode())


class _Annotated(KubeObject):
    """An object of any kind."""


def split_silenced(
    check_context: CheckContext, findings: Iterable[Finding]
) -> tuple[list[Finding], list[Silenced], list[Reason]]:
    """The findings that stand, those that are silenced, and a warning for each annotation that had no effect."""
    annotated = _annotated_objects(check_context)
    standing, silenced, warnings = [], [], []
    for finding in findings:
        key = f"{_PREFIX}{finding.check}"
        reasons = {
            ref: annotated[ref][key].strip()
            for ref in _concerned(finding)
            if annotated and key in annotated.get(ref, ())
        }
        entitled = [refs for refs in _entitled(finding) if refs] if reasons else []
        if by := next((refs[0] for refs in entitled if all(map(reasons.get, refs))), None):
            silenced.append(Silenced(finding, by, reasons[by]))
            continue
        standing.append(finding)
        for ref, reason in reasons.items():
            if not reason:
                message = f"{ref} has the annotation {key} with no reason, so it silences nothing."
                warnings.append(Reason("silence-without-reason", message, ref, "Give the reason as its value."))
            else:
                message = (
                    f"{key} on {ref} does not silence a finding that also concerns the cluster or other workloads."
                )
                warnings.append(
                    Reason("silence-not-allowed", message, ref, "Fix the finding, or remove the annotation.")
                )
    return standing, silenced, list(dict.fromkeys(warnings))


def unread_silences(passed_over: Iterable[Sourced]) -> Iterator[Reason]:
    """A warning for each of these documents that has the annotation, though no check reads objects of its kind."""
    for _, document in passed_over:
        if document.kind in ("Namespace", "FleetWorkload") or not _MENTION.search(document.json):
            continue
        try:
            meta = decode_object(_Annotated, document.json).metadata
        except ValueError:  # its fields are its own, so they are no error
            continue
        if any(key.startswith(_PREFIX) for key in meta.annotations):
            ref = "/".join(filter(None, (document.kind, meta.namespace, meta.name)))
            message = f"{ref} silences nothing, because the doctor does not read the annotations of a {document.kind}."
            yield Reason("silence-not-read", message, ref, "Annotate its pod template or its Namespace instead.")


def _annotated_objects(check_context: CheckContext) -> dict[str, Labels]:
    stored = (each for kind in REGISTRY.kinds for each in check_context.cluster.all(kind).values())
    return {
        each.ref: annotations
        for each in (*stored, *(decision.resolved.workload for decision in check_context.fleet))
        if (annotations := each.metadata.annotations) and any(key.startswith(_PREFIX) for key in annotations)
    }


def _concerned(finding: Finding) -> list[str]:
    refs = dict.fromkeys((finding.cause, *finding.workloads, *finding.affected))
    return [*refs, *(f"Namespace/{name}" for name in sorted(_namespaces(refs)))]


def _entitled(finding: Finding) -> Iterator[tuple[str, ...]]:
    """The sets of objects that may silence the finding, if each member has the annotation.

    Only someone with rights to a cluster-scoped object can silence its finding. A namespace's own objects can silence
    only what they cause, and only if no other namespace is affected.
    """
    own = _namespaces([finding.cause])
    if not own:
        yield (finding.cause,)
    elif _namespaces(finding.affected) <= own:
        yield (finding.cause,)
        yield finding.workloads
        yield tuple(ref for ref in finding.affected if ref.startswith("Pod/"))
        yield (f"Namespace/{own.pop()}",)


def _namespaces(refs: Iterable[str]) -> set[str]:
    return set(filter(None, map(namespace_of, refs)))
