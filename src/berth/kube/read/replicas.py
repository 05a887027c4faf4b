"""Decodes the pods of a dump, with the work that replicas have in common done once.

The fields that make a pod's shape are left undecoded, and their JSON is the key to a shape that is already known.
Containers are taken apart for that, since each replica has its own token volume and container IDs.
"""

import re
import sys
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Raw, Struct, defstruct, field, structs

from berth.kube.objects.meta import Labels, Model, ObjectMeta, OwnerReference
from berth.kube.objects.pod import Pod, PodDocument, PodStatus, extract_pinned_node, pod_from_document, pod_with_shape
from berth.kube.objects.pod_resources import ContainerStatus
from berth.kube.objects.pod_spec import Affinity, Container, PodSpec, Volume, VolumeMount
from berth.kube.objects.shape import Shape
from berth.kube.read.salvage import decoder_for

_NODE_NAME = re.compile(rb'"metadata\.name",\s*+"operator":\s*+"In",\s*+"values":\s*+\[\s*+"([-.\w]++)"')
_MAX_KNOWN_BYTES = 2**25
_SHARED_VALUES = 1024
_encode = msgspec.json.Encoder().encode


def _undecoded(kind: type[Struct], **typed: tuple[Any, Any]) -> Any:
    """A type with the same fields, which keeps their JSON. Those that are `typed` have that type and default."""
    fields = []
    # msgspec decodes fastest when fields come in the type's order, and kubectl writes them sorted.
    for each in sorted(structs.fields(kind), key=lambda each: each.encode_name):
        its_type, default = typed.get(each.name, (Raw, UNSET))
        fields.append((each.name, its_type, field(name=each.encode_name, default=default)))
    strict = kind.__struct_config__.forbid_unknown_fields
    return defstruct(kind.__name__, fields, gc=False, omit_defaults=True, forbid_unknown_fields=strict)


_Container = _undecoded(Container, volume_mounts=(tuple[_undecoded(VolumeMount), ...], ()))  # type: ignore[misc]
_CONTAINERS = (tuple[_Container, ...], ())  # type: ignore[valid-type]
_Spec = _undecoded(
    PodSpec, containers=_CONTAINERS, init_containers=_CONTAINERS, node_name=(str, ""), volumes=(tuple[Volume, ...], ())
)
_STATUSES: Any = tuple[_undecoded(ContainerStatus), ...]  # type: ignore[misc]
_Status = defstruct(
    "PodStatus",
    [
        ("container_statuses", _STATUSES, ()),
        ("init_container_statuses", _STATUSES, ()),
        ("resources", Raw, Raw(b"null")),
        ("allocated_resources", Raw, Raw(b"{}")),
    ],
    bases=(PodStatus,),
)
_Metadata = defstruct(
    "ObjectMeta",
    [("labels", Raw, Raw(b"{}")), ("annotations", Raw, Raw(b"{}")), ("owner_references", Raw, Raw(b"[]"))],
    bases=(ObjectMeta,),
)
_GRANTED = ("containerStatuses", "initContainerStatuses", "resources", "allocatedResources")


class PodItem(Model, tag_field="kind", tag="Pod", forbid_unknown_fields=True):
    """A pod in a List."""

    api_version: Literal["v1"]
    metadata: _Metadata  # type: ignore[valid-type]
    spec: _Spec  # type: ignore[valid-type]
    status: _Status = field(default_factory=_Status)  # type: ignore[valid-type]


class _Known(NamedTuple):
    shape: Shape
    restarted: bool
    namespace: str
    generate_name: str


class _Shared:
    """Decodes one field of the metadata. Pods get the same object if they have the same JSON there."""

    def __init__(self, kind: Any) -> None:
        self._decode = lru_cache(maxsize=_SHARED_VALUES)(decoder_for(kind).decode)
        self.json = Raw()  # the last pod's
        self.value: Any = None

    def decode(self, json: Raw) -> Any:
        self.json, self.value = json, self._decode(bytes(json))
        return self.value


class Replicas:
    """Remembers the shapes of one file's pods. Shared labels, annotations and owners save a third of their memory."""

    def __init__(self) -> None:
        self._known: dict[bytes, _Known] = {}
        self._known_bytes = 0
        self._last: tuple[object, Any] = None, None
        self._parts = _Shared(Labels), _Shared(Labels), _Shared(tuple[OwnerReference, ...])

    def pod(self, item: Any) -> Pod:
        """The pod of a PodItem, which it uses up. Raises ValueError for one that only `decode_object` can read."""
        meta, spec, status = item.metadata, item.spec, item.status
        node_name, volumes, pinned_to = spec.node_name, spec.volumes, ""
        spec.node_name, spec.volumes, spec.hostname = "", (), UNSET
        if spec.affinity is not UNSET and b'"metadata.name"' in (affinity := bytes(spec.affinity)):
            spec.affinity, pinned_to = _pinned_node(affinity)
        granted = (
            status.container_statuses,
            status.init_container_statuses,
            status.resources,
            status.allocated_resources,
        )
        common = meta.namespace, meta.generate_name, spec, granted
        if common != self._last[0]:  # a dump has replicas side by side
            key = _encode(common)
            self._last = common, self._known.get(key) or self._learn(key, meta, spec, granted)
        shape, restarted, namespace, generate_name = self._last[1]
        labels, annotations, owners = self._parts
        metadata = ObjectMeta(
            meta.name,
            generate_name,
            namespace,
            meta.uid,
            meta.resource_version,
            meta.generation,
            meta.creation_timestamp,
            meta.deletion_timestamp,
            labels.value if meta.labels == labels.json else labels.decode(meta.labels),
            annotations.value if meta.annotations == annotations.json else annotations.decode(meta.annotations),
            meta.finalizers,
            owners.value if meta.owner_references == owners.json else owners.decode(meta.owner_references),
        )
        return pod_with_shape(shape, metadata, sys.intern(node_name), volumes, status, pinned_to, restarted)

    def _learn(self, key: bytes, meta: Any, spec: object, granted: tuple[object, ...]) -> _Known:
        written = _encode({"spec": spec, "status": dict(zip(_GRANTED, granted, strict=True))})
        document = decoder_for(PodDocument).decode(written)
        # Only a pod with a UID is noted as unreadable, and a later replica may have one even if this pod has none.
        document.metadata = ObjectMeta(namespace=meta.namespace, uid="any")
        pod = pod_from_document(document)
        if pod.metadata.unreadable or pod.pinned_to:
            raise ValueError("the pod needs more than its shape")
        self._known_bytes += len(key)
        if self._known_bytes > _MAX_KNOWN_BYTES:
            self._known, self._known_bytes = {}, len(key)
        known = self._known[key] = _Known(pod.shape, pod.restarted, sys.intern(meta.namespace), meta.generate_name)
        return known


def _pinned_node(affinity: bytes) -> tuple[Affinity, str]:
    """As `extract_pinned_node`. A DaemonSet's pods differ only in the node's name, so the rest is decoded once."""
    name = _NODE_NAME.search(affinity)
    if name and (rest := _without_node(affinity[: name.start(1)], affinity[name.end(1) :])):
        return rest, sys.intern(name[1].decode())
    return extract_pinned_node(decoder_for(Affinity).decode(affinity))


@lru_cache(maxsize=64)
def _without_node(before: bytes, after: bytes) -> Affinity | None:
    """The rest of the affinity whose JSON is `before`, a node's name and `after`. None unless that name pins the pod.

    It tries two names, since one could equal a name elsewhere in the affinity.
    """
    first, second = (extract_pinned_node(decoder_for(Affinity).decode(before + name + after)) for name in (b"a", b"b"))
    return first[0] if (first, second) == ((second[0], "a"), (first[0], "b")) else None
