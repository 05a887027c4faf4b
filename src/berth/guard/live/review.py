"""Reads the AdmissionReview of a binding, and writes the response."""

from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from berth.kube.objects.meta import Model
from berth.runtime.admission import review_answer

Name = Annotated[str, Meta(pattern=r"\A[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?\Z")]


class _Target(Model):
    name: str


class _BindingMeta(Model):
    name: Name
    uid: str = ""


class _Binding(Model):
    metadata: _BindingMeta
    target: _Target


class _Request(Model):
    uid: str
    namespace: Name
    object: _Binding
    dry_run: bool | None = None


class _Review(Model):
    request: _Request


class BindingRequest(NamedTuple):
    review_uid: str
    pod: str
    pod_uid: str  # empty where the scheduler gave none
    node: str
    dry_run: bool


def read_review(body: bytes) -> BindingRequest:
    """Parses the body of a webhook request. Raises ValueError."""
    try:
        request = msgspec.json.decode(body, type=_Review).request
    except RecursionError:
        raise ValueError("nested too deeply") from None
    meta = request.object.metadata
    key = f"{request.namespace}/{meta.name}"
    return BindingRequest(request.uid, key, meta.uid, request.object.target.name, bool(request.dry_run))


def answer(request: BindingRequest, objection: str | None, enforce: bool) -> bytes:
    refusing = {"status": {"code": 403, "message": objection}} if enforce else {"warnings": [objection]}
    return review_answer(request.review_uid, not (objection and enforce), **refusing if objection else {})
