"""Applies `-n` and `--without` to the documents that a command reads."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import groupby, islice
from typing import Any, NamedTuple

import msgspec

from berth.errors import InputError
from berth.kube.objects.kind_spec import api_group, plural
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject, OwnerReference
from berth.kube.read.documents import Document, Identity
from berth.reason import Reason

Sourced = tuple[str, Document]
"""A document, after the name of the file or cluster that it came from."""
Read = tuple[str, Document | KubeObject]
"""The same, or an object that was decoded in bulk."""
AddAll = Callable[[list[KubeObject], str], None]
"""Takes decoded objects of one kind, which have names, namespaces and no unreadable field, and their file's name."""

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_ABOUT_MISSING_INPUT = ("empty-input", "unrendered", "files-passed-over")
SHORT_NAMES = {
    "cj": "cronjob",
    "dc": "deploymentconfig",
    "deploy": "deployment",
    "ds": "daemonset",
    "hpa": "horizontalpodautoscaler",
    "limits": "limitrange",
    "mcp": "machineconfigpool",
    "no": "node",
    "ns": "namespace",
    "pc": "priorityclass",
    "pdb": "poddisruptionbudget",
    "po": "pod",
    "pv": "persistentvolume",
    "pvc": "persistentvolumeclaim",
    "quota": "resourcequota",
    "rc": "replicationcontroller",
    "ro": "rollout",
    "rs": "replicaset",
    "sc": "storageclass",
    "so": "scaledobject",
    "sts": "statefulset",
    "svc": "service",
}
# Those that the registry does not have. A manifest of any other unknown kind is taken to be namespaced.
_CLUSTER_SCOPED = frozenset(
    {
        "APIService",
        "ClusterRole",
        "ClusterRoleBinding",
        "CustomResourceDefinition",
        "IngressClass",
        "LocationTable",
        "MutatingWebhookConfiguration",
        "PlacementPolicy",
        "Region",
        "ValidatingWebhookConfiguration",
    }
)


class _Name(NamedTuple):
    kind: str
    namespace: str  # empty for a cluster-scoped object
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class _Entry(NamedTuple):
    name: _Name
    group: str
    owners: tuple[OwnerReference, ...]


class Scope:
    """The namespace of manifests that name none, and the objects to leave out. Raises InputError for a bad one."""

    def __init__(self, namespace: str | None = None, without: Sequence[str] = ()) -> None:
        if namespace is not None and not _NAMESPACE.fullmatch(namespace):
            raise InputError(f"-n: {namespace[:70]!r} is not the name of a namespace.")
        for written in without:
            if len(parts := written.split("/")) not in (2, 3) or not all(parts):
                form = "KIND/NAME or KIND/NAMESPACE/NAME, such as pdb/shop/web"
                raise InputError(f"--without: write it as {form}, not {written[:100]!r}.")
        self.namespace, self._without = namespace, without
        self.removed_nodes: set[str] = set()  # known once `apply` has run
        self.left_out: list[Read] = []  # likewise
        self._read: list[Read] = []  # until all are known, since an owner may come after its dependents
        self._add_all: AddAll = lambda _objects, _source: None

    def applied_to(self, add_all: AddAll) -> AddAll:
        """The `add_all` to give to the reader whose documents go to `apply`.

        With `--without`, it holds the objects back. Those that stay reach `add_all` as the result of `apply` is read.
        """
        self._add_all = add_all
        return self._hold if self._without else add_all

    def apply(self, documents: Iterable[Sourced], warnings: Sequence[Reason] = ()) -> Iterable[Sourced]:
        """Sets namespaces, and leaves out each named object with those that would be deleted along with it.

        `warnings` are the reader's, which it may add to as it goes. They may say why a named object is not there.
        """
        if self.namespace:
            documents = ((source, _in_namespace(each, self.namespace)) for source, each in documents)
        if not self._without:
            return documents
        for each in documents:
            self._read.append(each)  # between them, the reader may call `_hold`
        read, self._read = self._read, []
        return self._in_turn(self._remaining(read, warnings))

    def _hold(self, objects: list[KubeObject], source: str) -> None:
        self._read += [(source, each) for each in objects]

    def _remaining(self, read: list[Read], warnings: Sequence[Reason]) -> list[Read]:
        entries = [_entry(each) for _, each in read]
        named = {_find(written, entries, self.namespace or "default", warnings) for written in self._without}
        self.removed_nodes = {name.name for group, name in named if (group, name.kind) == ("", "Node")}
        gone = _with_dependents(named, entries)
        self.left_out = [each for each, entry in zip(read, entries, strict=True) if (entry.group, entry.name) in gone]
        return [each for each, entry in zip(read, entries, strict=True) if (entry.group, entry.name) not in gone]

    def _in_turn(self, read: list[Any]) -> Iterator[Sourced]:
        """Yields the documents, and passes the decoded objects between them to `add_all`."""
        for (source, kind), alike in groupby(read, lambda each: (each[0], type(each[1]))):
            if kind is Document:
                yield from alike
            else:
                self._add_all([found for _, found in alike], source)


def _is_namespaced(document: Document, identity: Identity) -> bool:
    if spec := REGISTRY.get(api_group(document.api_version), document.kind):
        return spec.type.namespaced
    return bool(identity.namespace) if identity.is_stored else document.kind not in _CLUSTER_SCOPED


def _in_namespace(document: Document, namespace: str) -> Document:
    identity = document.identity()
    if identity.namespace or identity.is_stored or not _is_namespaced(document, identity):
        return document
    if not (identity.name or identity.generate_name):
        return document  # it is refused later, if Berth reads its kind
    fields = msgspec.json.decode(document.json, type=dict[str, msgspec.Raw])
    metadata = msgspec.json.decode(fields["metadata"], type=dict[str, msgspec.Raw])
    return document._replace(json=msgspec.json.encode(fields | {"metadata": metadata | {"namespace": namespace}}))


def _entry(read: Document | KubeObject) -> _Entry:
    if isinstance(read, Document):
        identity = read.identity()
        namespace = (identity.namespace or "default") if _is_namespaced(read, identity) else ""
        name, owners = _Name(read.kind, namespace, identity.name or ""), identity.owner_references or ()
    else:
        meta = read.metadata
        name = _Name(type(read).__name__, meta.namespace if read.namespaced else "", meta.name)
        owners = meta.owner_references
    return _Entry(name, api_group(read.api_version), owners)


def _find(written: str, entries: list[_Entry], default_namespace: str, warnings: Sequence[Reason]) -> tuple[str, _Name]:
    """The API group and name of the one object that a `--without` names. Kinds are spelt as kubectl takes them."""
    resource, *namespace, name = written.split("/")
    word, _, group = resource.lower().partition(".")
    word = SHORT_NAMES.get(word, word)
    kinds = {kind for kind in {each.name.kind for each in entries} if word in (kind.lower(), plural(kind))}
    of_kind = [each for each in entries if each.name.kind in kinds and group in ("", each.group)]
    if not of_kind:
        lacks = f"has no object of the kind {resource}" if entries else "is empty"
        raise InputError(f"--without {written}: the input {lacks}.{_why_missing(word, warnings)}")
    namespaces = namespace or ["", default_namespace]
    found = {
        (each.group, each.name) for each in of_kind if each.name.name == name and each.name.namespace in namespaces
    }
    if not found:
        similar = sorted({str(each.name) for each in of_kind if each.name.name == name})[:3]
        wanted = str(_Name(of_kind[0].name.kind, "".join(namespace), name))
        similar = similar or get_close_matches(wanted, sorted({str(each.name) for each in of_kind})[:5000], 1, 0.8)
        hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
        raise InputError(f"--without {written}: there is no such object.{hint}{_why_missing(word, warnings)}")
    # The core group has no name to write, so it wins, as in kubectl.
    if len(found) > 1 and min(found)[0]:
        choices = " or ".join(f"{each.kind}.{its_group}" for its_group, each in sorted(found))
        raise InputError(f"--without {written}: several API groups have it. Write the kind as {choices}.")
    return min(found)


def _why_missing(resource: str, warnings: Sequence[Reason]) -> str:
    """What was not read that might have held an object of this kind. A command that fails prints no warnings."""

    def explains(warning: Reason) -> bool:
        if warning.code == "kind-forbidden" and warning.object:
            return resource in (warning.object.lower(), plural(warning.object))
        return warning.code in _ABOUT_MISSING_INPUT

    return "".join(f" {each.message}" for each in islice(filter(explains, warnings), 3))


def _with_dependents(named: set[tuple[str, _Name]], entries: list[_Entry]) -> set[tuple[str, _Name]]:
    """Adds what the garbage collector would delete: the objects that they own, and those in a namespace."""
    dependents = defaultdict(list)
    present = {each.name for each in entries}
    for each in entries:
        for owner in _owners(each, present):
            dependents[owner].append((each.group, each.name))
    gone, queue = set(), list(named)
    while queue:
        if (key := queue.pop()) not in gone:
            gone.add(key)
            queue += dependents[key]
    return gone


def _owners(entry: _Entry, present: set[_Name]) -> Iterator[tuple[str, _Name]]:
    """They are found by name, since a manifest that replaces an owner has no UID."""
    namespace = entry.name.namespace
    yield "", _Name("Namespace", "", namespace)
    if entry.name.kind == "CSINode":
        yield "", _Name("Node", "", entry.name.name)
    references = entry.owners
    for owner in [each for each in references if each.controller] or references:
        name = _Name(owner.kind, namespace, owner.name)
        yield api_group(owner.api_version), name
        yield api_group(owner.api_version), name._replace(namespace="")
        if owner.kind == "ReplicaSet" and name not in present:  # its name is its Deployment's and a hash
            yield "apps", _Name("Deployment", namespace, owner.name.rpartition("-")[0])
