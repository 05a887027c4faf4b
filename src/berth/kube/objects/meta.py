"""Object metadata, and the base classes of the typed Kubernetes objects."""

from datetime import UTC, datetime
from typing import Annotated, ClassVar, Self, TypeVar

from msgspec import Meta, Struct, field
from msgspec.structs import replace

Timestamp = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Priority = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Labels = dict[str, str]

END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class Model(Struct, rename="camel", omit_defaults=True, gc=False):
    """Part of a Kubernetes object, with only the fields that Berth reads. Never changed once it is in a `Cluster`."""


class OwnerReference(Model):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Unreadable(Struct, frozen=True, gc=False):
    """A field of a stored object that Berth could not take as written, and gave a safe value."""

    field: str
    cause: str
    is_understood: bool = False  # the safe value has the same effect, as a cap that no node reaches does


class ObjectMeta(Model):
    name: str = ""
    generate_name: str = ""
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None
    labels: Labels = {}
    annotations: Labels = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()
    unreadable: tuple[Unreadable, ...] = field(name="berth.dev/unreadable", default=())  # of the whole object

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Condition(Model):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class KubeObject(Model, kw_only=True):
    api_version: ClassVar[str] = "v1"
    namespaced: ClassVar[bool] = True

    metadata: ObjectMeta = field(default_factory=ObjectMeta)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for a cluster-scoped kind."""
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if self.namespaced else meta.name

    @property
    def ref(self) -> str:
        """`Kind/namespace/name` or `Kind/name`, as reasons and warnings write the object."""
        return f"{type(self).__name__}/{self.key}"

    @property
    def created(self) -> datetime:
        """The creation time. An object that does not exist yet sorts after all others."""
        return self.metadata.creation_timestamp or END_OF_TIME

    @property
    def admitted(self) -> bool:
        """Whether an API server has stored the object, so that admission has already applied its defaults."""
        return bool(self.metadata.uid and self.metadata.creation_timestamp)

    def annotated(self, key: str, value: str) -> Self:
        return replace(self, metadata=replace(self.metadata, annotations=self.metadata.annotations | {key: value}))


AnyKind = TypeVar("AnyKind", bound=KubeObject)
