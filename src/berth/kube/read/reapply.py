"""What becomes of a stored object when a manifest of the same name is laid over it."""

from msgspec.structs import replace

from berth.kube.objects.meta import KubeObject, ObjectMeta
from berth.kube.objects.storage import PersistentVolume, PersistentVolumeClaim
from berth.kube.objects.workloads import DaemonSet, Job, Scalable
from berth.reason import Reason


def keep_outcome(stored: KubeObject, manifest: KubeObject) -> KubeObject:
    """Applying a manifest again neither moves the data nor runs the Job again."""
    if isinstance(stored, PersistentVolumeClaim) and isinstance(manifest, PersistentVolumeClaim):
        if stored.bound and manifest.spec.volume_name in ("", stored.spec.volume_name):
            spec = replace(manifest.spec, volume_name=stored.spec.volume_name, storage_class_name=stored.class_name)
            return replace(manifest, metadata=_same_object(stored, manifest), spec=spec, status=stored.status)
    elif isinstance(stored, PersistentVolume) and isinstance(manifest, PersistentVolume) and stored.spec.claim_ref:
        held = replace(manifest.spec, claim_ref=stored.spec.claim_ref)
        return replace(manifest, metadata=_same_object(stored, manifest), spec=held, status=stored.status)
    elif isinstance(stored, Job) and isinstance(manifest, Job) and not manifest.admitted:
        return replace(manifest, status=stored.status)
    return manifest


def _same_object(stored: KubeObject, manifest: KubeObject) -> ObjectMeta:
    old, new = stored.metadata, manifest.metadata
    return replace(old, labels=old.labels | new.labels, annotations=old.annotations | new.annotations)


def rollout_warning(stored: KubeObject, manifest: KubeObject) -> Reason | None:
    """Without it, a bigger template for a running workload would seem to fit."""
    if not (isinstance(stored, Scalable | DaemonSet) and isinstance(manifest, Scalable | DaemonSet)):
        return None
    if stored.spec.template.spec == manifest.spec.template.spec:
        return None
    message = f"{manifest.ref} has a new pod template. Its existing pods are left as they are."
    return Reason("rollout-not-planned", message, manifest.ref, "To see whether new pods fit beside them, rename it.")
