"""Finds out whether a pod has a CSI volume, from the informer cache or from the API server."""

from berth.cluster.state import Cluster
from berth.kube.objects.meta import AnyKind
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from berth.kube.read.decode import decode_object
from berth.runtime.client.api import ApiClient
from berth.runtime.client.paths import api_path


def uses_csi(cluster: Cluster, pod: Pod) -> bool:
    if any(volume.csi_id() for volume in pod.volumes):
        return True
    catalog = cluster.volumes
    claims = filter(None, (cluster.get(PersistentVolumeClaim, key) for key in pod.claim_keys))
    return any(catalog.is_csi_driver(catalog.claim_id(claim).driver, catalog.class_of(claim)) for claim in claims)


async def uses_csi_on_server(client: ApiClient, key: str) -> bool:
    """As `uses_csi`, but reads the pod and its claims from the API server. Raises ApiError."""
    view = Cluster()
    pod = await _fetch(client, view, Pod, key)
    for claim_key in pod.claim_keys if pod else ():
        if claim := await _fetch(client, view, PersistentVolumeClaim, claim_key):
            if claim.spec.volume_name:
                await _fetch(client, view, PersistentVolume, claim.spec.volume_name)
            elif claim.class_name:
                await _fetch(client, view, StorageClass, claim.class_name)
    return pod is not None and uses_csi(view, pod)


async def _fetch(client: ApiClient, view: Cluster, kind: type[AnyKind], key: str) -> AnyKind | None:
    namespace, _, name = key.rpartition("/")
    document = await client.read(api_path(kind.api_version, kind.__name__, namespace, name), attempts=1)
    if document is None:
        return None
    view.upsert(found := decode_object(kind, document))
    return found
