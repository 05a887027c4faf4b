"""The Eviction API."""

from berth.kube.pod import Pod
from berth.live.client import ApiClient
from berth.live.paths import object_path


async def evict(client: ApiClient, pod: Pod, **preconditions: str) -> None:
    """For this very pod, never a later one of the same name. Raises ApiError."""
    options = {"preconditions": {"uid": pod.metadata.uid} | preconditions}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}
    await client.request("POST", f"{object_path(pod)}/eviction", body)
