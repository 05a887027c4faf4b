"""The warning and the reason for a stored object with fields that Berth could not take as written."""

from berth.kube.objects.meta import KubeObject, ObjectMeta, Unreadable
from berth.reason import Reason, some_of

_FIX = "Correct the field. If it comes from a newer Kubernetes, upgrade Berth."


def unreadable_warning(ref: str, meta: ObjectMeta) -> Reason:
    message = f"Berth cannot take {ref} as written, and counts it on the safe side: {_listed(meta.unreadable)}."
    return Reason("field-unreadable", message, ref, _FIX)


def not_understood(found: KubeObject, under: str = "spec") -> Reason | None:
    """Why whatever depends on this part of the object must wait. None if Berth understands all of it."""
    fields = tuple(
        each for each in found.metadata.unreadable if not each.is_understood and each.field.startswith(under)
    )
    if not fields:
        return None
    return Reason("field-not-understood", f"Berth does not understand {found.ref}: {_listed(fields)}", found.ref, _FIX)


def _listed(fields: tuple[Unreadable, ...]) -> str:
    return some_of([f"{each.field} ({each.cause})" for each in fields], shown=2)
