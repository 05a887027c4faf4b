"""Base classes for Berth's custom resources. They refuse unknown fields, since a typo could add nodes or move data."""

from typing import ClassVar

from msgspec import field

from berth.kube.objects.meta import KubeObject, Model
from berth.kube.selectors import LabelSelector, Requirement


class Strict(Model, forbid_unknown_fields=True):
    pass


class _StrictRequirement(Requirement, frozen=True, forbid_unknown_fields=True):
    pass


class StrictSelector(LabelSelector, forbid_unknown_fields=True):
    match_expressions: tuple[_StrictRequirement, ...] = ()


class OwnKind(KubeObject, forbid_unknown_fields=True, kw_only=True):
    api_version: ClassVar[str] = "berth.dev/v1alpha1"

    written_api_version: str = field(name="apiVersion", default="")
    kind: str = ""
